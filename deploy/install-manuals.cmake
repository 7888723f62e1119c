# Installs the man page and the completion scripts that the file `program` prints, under `datadir`.
# It runs at install time, and uses the folder `scratch`.
cmake_path(GET program FILENAME name)

function(install_output destination)
  cmake_path(GET destination FILENAME file)
  cmake_path(GET destination PARENT_PATH folder)
  cmake_path(ABSOLUTE_PATH datadir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  execute_process(COMMAND ${program} ${ARGN} OUTPUT_FILE ${scratch}/${file} COMMAND_ERROR_IS_FATAL ANY)
  file(INSTALL ${scratch}/${file} DESTINATION ${datadir}/${folder})
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

# Debian's zsh reads site-functions only under /usr/local.
set(zsh_folder site-functions)
if(CMAKE_INSTALL_PREFIX MATCHES "^/usr$|/_CPack_Packages/")
  set(zsh_folder vendor-completions)
endif()

install_output(man/man1/${name}.1 --manual)
install_output(bash-completion/completions/${name} --completion bash)
install_output(zsh/${zsh_folder}/_${name} --completion zsh)
install_output(fish/vendor_completions.d/${name}.fish --completion fish)
