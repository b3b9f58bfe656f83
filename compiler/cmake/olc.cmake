# Compiles ONNX models and image pipelines as part of a CMake build. `olc cmake` prints this file.
#
#   olc_add_model(<name> MODEL <file>
#                 [CPU <cpu>...] [TARGET <triple>]
#                 [DIMS <dim>=<size or range>...] [INPUT_SHAPES <input>=<size>,...]
#                 [TUNING <file>] [WEIGHTS <file>] [VISIBILITY default|hidden]
#                 [THREADS] [FLAGS <flag>...])
#
# Adds the static library <name>. What links it can include <name>.h and call <name>_run, with
# <name> made a C identifier. Each keyword is the flag of `olc compile` that it resembles, and FLAGS
# passes any others. THREADS also links the thread pool. WEIGHTS is relative to the build folder,
# and the other files to the source folder. CPU and TARGET override a pipeline's [target] table.
#
# OLC_EXECUTABLE names the compiler, if it is not on the path. OLC_RUNTIME_LIBRARY names a thread
# pool that is already built, as another TARGET needs.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "olc_add_model needs CMake 3.20, for dependency files with any generator")
endif()
cmake_policy(VERSION 3.20)

find_program(OLC_EXECUTABLE olc REQUIRED DOC "The ONNX compiler")

# A static library of an object that olc writes.
function(_olc_add_library name object)
  set_source_files_properties("${object}" PROPERTIES EXTERNAL_OBJECT TRUE)
  add_library(${name} STATIC "${object}" ${ARGN})
  if(CMAKE_C_COMPILER_LOADED)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endfunction()

# The target olc_runtime, which all models share.
function(_olc_add_runtime)
  if(TARGET olc_runtime)
    return()
  elseif(OLC_RUNTIME_LIBRARY)
    add_library(olc_runtime STATIC IMPORTED GLOBAL)
    set_target_properties(olc_runtime PROPERTIES IMPORTED_LOCATION "${OLC_RUNTIME_LIBRARY}")
  else()
    set(object "${CMAKE_CURRENT_BINARY_DIR}/olc_runtime.o")
    add_custom_command(
      OUTPUT "${object}"
      COMMAND "${OLC_EXECUTABLE}" runtime ${ARGN} -o "${object}"
      DEPENDS "${OLC_EXECUTABLE}"
      COMMENT "Writing olc's thread pool"
      VERBATIM)
    _olc_add_library(olc_runtime "${object}")
  endif()
  find_package(Threads REQUIRED)
  target_link_libraries(olc_runtime INTERFACE Threads::Threads)
endfunction()

function(olc_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg THREADS "MODEL;TARGET;TUNING;WEIGHTS;VISIBILITY" "CPU;DIMS;INPUT_SHAPES;FLAGS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "olc_add_model(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "olc_add_model(${name}): MODEL must name an ONNX file or a pipeline")
  elseif(CMAKE_CROSSCOMPILING AND NOT DEFINED arg_TARGET)
    message(FATAL_ERROR "olc_add_model(${name}): TARGET must name a triple when cross-compiling")
  endif()

  string(MAKE_C_IDENTIFIER "${name}" prefix)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.olc")
  set(stem "${folder}/${prefix}")
  set(outputs "${stem}.o" "${stem}.h")
  cmake_path(ABSOLUTE_PATH arg_MODEL)

  set(triple "")
  if(DEFINED arg_TARGET)
    set(triple "--target=${arg_TARGET}")
  endif()
  list(TRANSFORM arg_DIMS PREPEND --dim=)
  list(TRANSFORM arg_INPUT_SHAPES PREPEND --input-shape=)
  set(flags ${triple} ${arg_DIMS} ${arg_INPUT_SHAPES} ${arg_FLAGS})
  if(DEFINED arg_CPU)
    list(JOIN arg_CPU , cpus)
    list(APPEND flags "--cpu=${cpus}")
  endif()
  if(DEFINED arg_VISIBILITY)
    list(APPEND flags "--visibility=${arg_VISIBILITY}")
  endif()
  if(DEFINED arg_TUNING)
    cmake_path(ABSOLUTE_PATH arg_TUNING)
    list(APPEND flags "--tuning=${arg_TUNING}")
  endif()
  if(DEFINED arg_WEIGHTS)
    cmake_path(ABSOLUTE_PATH arg_WEIGHTS BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
    list(APPEND flags "--weights=${arg_WEIGHTS}")
    list(APPEND outputs "${arg_WEIGHTS}")
  endif()

  # The dependency file names the output as it is given, and the build folder's own name may not suit Make.
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${OLC_EXECUTABLE}" compile "${arg_MODEL}" --name ${prefix} ${flags}
            --depfile "${stem}.d" -o "${name}.olc/${prefix}.o"
    DEPENDS "${OLC_EXECUTABLE}" "${arg_MODEL}" ${arg_TUNING}
    DEPFILE "${stem}.d"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  _olc_add_library(${name} "${stem}.o" "${stem}.h")
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  if(UNIX)
    target_link_libraries(${name} INTERFACE m)
  endif()
  if(arg_THREADS)
    _olc_add_runtime(${triple})
    target_link_libraries(${name} INTERFACE olc_runtime)
  endif()
endfunction()
