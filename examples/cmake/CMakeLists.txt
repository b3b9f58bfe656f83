cmake_minimum_required(VERSION 3.20)
project(classify CXX)

# An installed olc supplies its own CMake module.
find_program(OLC_EXECUTABLE olc REQUIRED)
execute_process(COMMAND "${OLC_EXECUTABLE}" cmake -o "${CMAKE_BINARY_DIR}/olc.cmake" COMMAND_ERROR_IS_FATAL ANY)
include("${CMAKE_BINARY_DIR}/olc.cmake")

olc_add_model(digits MODEL ../digits/digits.onnx DIMS batch=1 THREADS)
olc_add_model(iris MODEL ../iris/iris.onnx INPUT_SHAPES X=1,4)

add_executable(classify main.cpp)
target_compile_features(classify PRIVATE cxx_std_17)
target_link_libraries(classify PRIVATE digits iris)
