# Turns the CUDA file INPUT into the C++ file OUTPUT, for cuda_runtime.h of this folder.
file(READ ${INPUT} code)
string(REGEX REPLACE "([a-z_]+)<<<([^;]+)>>>" "kernel_on_standin(\\1, \\2)" code "${code}")
file(WRITE ${OUTPUT} "${code}")
