# Enables Fortran if there is a compiler. Other folders test CMAKE_Fortran_COMPILER.
if(HALYARD_FORTRAN)
  include(CheckLanguage)
  check_language(Fortran)
else()
  set(CMAKE_Fortran_COMPILER "")
endif()

if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
elseif(HALYARD_FORTRAN)
  message(NOTICE "Fortran bindings: OFF, because no Fortran compiler was found (install gfortran, or set FC).")
endif()
