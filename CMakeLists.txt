cmake_minimum_required(VERSION 3.21)
project(treesketch LANGUAGES CXX)

option(TREESKETCH_OPENMP "Use OpenMP where the compiler has it" ON)
option(TREESKETCH_WERROR "Treat warnings as errors" OFF)
option(TREESKETCH_SANITIZE "Build with the address and undefined-behaviour sanitisers" OFF)
option(TREESKETCH_BENCHMARKS "Build the programs in bench/native, which need Google Benchmark" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Link-time optimisation would move code between instruction levels.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE cpp)
target_include_directories(settings SYSTEM INTERFACE third_party/eigen)
target_compile_definitions(settings INTERFACE EIGEN_DONT_PARALLELIZE)
target_compile_options(settings INTERFACE -Wall -Wextra -fno-math-errno -ffp-contract=fast
                       $<$<BOOL:${TREESKETCH_WERROR}>:-Werror>)
if(TREESKETCH_SANITIZE)
  target_compile_options(settings INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(settings INTERFACE -fsanitize=address,undefined)
endif()

file(GLOB sources CONFIGURE_DEPENDS cpp/*/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS cpp/*/*_kernels.cpp)
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(REMOVE_ITEM sources ${kernels} ${bindings})

if(TREESKETCH_BENCHMARKS)
  list(APPEND kernels bench/native/limits_kernels.cpp)
  add_subdirectory(bench/native)
endif()

add_library(engine STATIC ${sources})
target_link_libraries(engine PUBLIC settings)
find_package(Threads REQUIRED)
target_link_libraries(engine PRIVATE Threads::Threads)
if(TREESKETCH_OPENMP)
  if(APPLE)
    # Apple's compiler has no OpenMP library, and Homebrew keeps its own off the search path.
    list(APPEND CMAKE_PREFIX_PATH /opt/homebrew/opt/libomp /usr/local/opt/libomp)
  endif()
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(engine PRIVATE OpenMP::OpenMP_CXX)
  endif()
endif()

# Kernels are compiled once per instruction level; common/dispatch.hpp chooses at run time.
function(add_kernel_level level)
  add_library(kernels_${level} OBJECT ${kernels})
  target_link_libraries(kernels_${level} PRIVATE settings)
  target_compile_definitions(kernels_${level} PRIVATE TREESKETCH_LEVEL=${level})
  target_compile_options(kernels_${level} PRIVATE ${ARGN})
  target_sources(engine PRIVATE $<TARGET_OBJECTS:kernels_${level}>)
endfunction()

add_kernel_level(baseline)
# Ask the compiler, as the sources do: systems spell the processor's name in several ways.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TREESKETCH_X86_64)
if(TREESKETCH_X86_64)
  set(avx2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  add_kernel_level(avx2 ${avx2})
  add_kernel_level(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi
                   -mavx512vbmi2 -mavx512vpopcntdq -mprefer-vector-width=512)
endif()

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_core NO_EXTRAS ${bindings})
target_link_libraries(_core PRIVATE engine)
install(TARGETS _core DESTINATION treesketch)
