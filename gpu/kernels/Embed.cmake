# Turns the fat binary INPUT into the C file OUTPUT.
file(READ ${INPUT} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
configure_file(${CMAKE_CURRENT_LIST_DIR}/image.c.in ${OUTPUT}.new @ONLY)
file(RENAME ${OUTPUT}.new ${OUTPUT})
