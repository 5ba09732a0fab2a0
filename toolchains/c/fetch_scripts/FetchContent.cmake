include("${CMAKE_CURRENT_LIST_DIR}/../watch.cmake")
include("${CMAKE_ROOT}/Modules/FetchContent.cmake")
