include(GNUInstallDirs)

install(TARGETS lockbroker lockctl COMPONENT runtime)
foreach(program lockbroker lockctl)
  install(CODE "
    set(program \"$<TARGET_FILE:${program}>\")
    set(datadir \"${CMAKE_INSTALL_DATADIR}\")
    set(scratch \"${CMAKE_CURRENT_BINARY_DIR}\")" COMPONENT runtime)
  install(SCRIPT install-manuals.cmake COMPONENT runtime)
endforeach()
install(FILES systemd/lockbroker.service DESTINATION lib/systemd/system COMPONENT runtime)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/config ${PROJECT_SOURCE_DIR}/proto monitoring
  DESTINATION ${CMAKE_INSTALL_DATADIR}/lockbroker
  COMPONENT runtime
  PATTERN CMakeLists.txt EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The lockbroker developers")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL runtime development)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME lockbroker)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The broker, and its command-line client lockctl.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION net)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS redis-server)

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME liblockbroker-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The C++ client: headers, static library, CMake package.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "libabsl-dev, libgrpc++-dev, libprotobuf-dev, pkgconf")
include(CPack)
