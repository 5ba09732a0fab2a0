
# CMake runs a PreLoad.cmake beside the top CMakeLists.txt before it configures. Only the cache
# outlasts this script, so two entries there lead to watch.cmake: one at the first project(), and
# one at an include(FetchContent) that comes before that.
set(_cachesvc "@SHOWN@")
if(NOT EXISTS "${_cachesvc}")  # there is no container, and this file is a link into that folder
  get_filename_component(_cachesvc "${CMAKE_CURRENT_LIST_FILE}" REALPATH)
  get_filename_component(_cachesvc "${_cachesvc}" DIRECTORY)
endif()
if(NOT CMAKE_PROJECT_INCLUDE_BEFORE)
  set(CMAKE_PROJECT_INCLUDE_BEFORE "${_cachesvc}/watch.cmake" CACHE FILEPATH "" FORCE)
endif()
set(_cachesvc "${_cachesvc}/modules" ${CMAKE_MODULE_PATH})
set(CMAKE_MODULE_PATH "${_cachesvc}" CACHE STRING "" FORCE)
