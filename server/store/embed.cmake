# Writes OUTPUT, a C++ source that holds the Lua scripts in DIRECTORY and their SHA-1s.

# Sets `source` to a file's text, with each `--include NAME` replaced by that file's.
function(read_script file)
  file(READ ${DIRECTORY}/${file}.lua text)
  while(text MATCHES "--include ([a-z]+)\n")
    set(directive "${CMAKE_MATCH_0}")
    read_script(${CMAKE_MATCH_1})
    string(REPLACE "${directive}" "${source}" text "${text}")
  endwhile()
  set(source "${text}" PARENT_SCOPE)
endfunction()

function(embed name file)
  read_script(${file})
  string(SHA1 sha "${source}")
  file(APPEND ${OUTPUT} "const Script ${name}{R\"lua(${source})lua\", \"${sha}\"};\n")
endfunction()

file(WRITE ${OUTPUT} "#include \"server/store/scripts.h\"\nnamespace lockbroker::store {\n")
embed(kLockScript batch)
embed(kMasterScript master)
embed(kCacheScript cache)
file(APPEND ${OUTPUT} "}\n")
