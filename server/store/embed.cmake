# Writes OUTPUT, a C++ source that holds the Lua scripts in DIRECTORY and their SHA-1s.

# Sets `source` to a Lua statement that reads each field of header.def into a local.
function(read_header)
  file(READ ${DIRECTORY}/header.def text)
  string(REGEX MATCHALL "\n(NUMBER|TEXT)\\([a-z_0-9, ]+\\)" fields "${text}")
  foreach(field IN LISTS fields)
    string(REGEX MATCH "\\(([a-z_]+)(, ([0-9]))?" unused "${field}")
    list(APPEND names ${CMAKE_MATCH_1})
    if(CMAKE_MATCH_3)
      string(APPEND widths I${CMAKE_MATCH_3})
    else()
      string(APPEND widths I2c0)
    endif()
  endforeach()
  list(JOIN names ", " names)
  set(source "local ${names} = struct.unpack('>${widths}', ARGV[1])\n" PARENT_SCOPE)
endfunction()

# Sets `source` to `text`, with the value in place of each constant that a line such as
# `local ONE, TWO = 1, 'two'` declares. Redis builds a script's functions anew for every call, and
# pays for each local that one of them captures.
function(fold_constants text)
  set(literal "([0-9]+|'[^',\n]*')")
  while(text MATCHES "local ([A-Z_, ]+) = (${literal}(, ${literal})*)( --|\n)")
    string(REPLACE ", " ";" names "${CMAKE_MATCH_1}")
    string(REPLACE ", " ";" values "${CMAKE_MATCH_2}")
    # The declaration stays, for any use that is missed. The tab keeps it from being found again.
    set(declaration "local\t${CMAKE_MATCH_1} = ${CMAKE_MATCH_2}${CMAKE_MATCH_6}")
    string(REPLACE "${CMAKE_MATCH_0}" "<declaration>" text "${text}")
    foreach(name value IN ZIP_LISTS names values)
      # Not a field's name, as in `locks.HELD` or `{ HELD = 3 }`, nor part of a word or a text.
      string(REGEX REPLACE "([^A-Za-z0-9_.'])${name}([^A-Za-z0-9_ ]| [^=]| ==)" "\\1${value}\\2" text
                           "${text}")
    endforeach()
    string(REPLACE "<declaration>" "${declaration}" text "${text}")
  endwhile()
  set(source "${text}" PARENT_SCOPE)
endfunction()

# Sets `source` to a file's text, with each `--include NAME` replaced by that file's.
function(read_script file)
  file(READ ${DIRECTORY}/${file}.lua text)
  while(text MATCHES "--include ([a-z]+)\n")
    set(directive "${CMAKE_MATCH_0}")
    if(CMAKE_MATCH_1 STREQUAL header)
      read_header()
    else()
      read_script(${CMAKE_MATCH_1})
    endif()
    string(REPLACE "${directive}" "${source}" text "${text}")
  endwhile()
  fold_constants("${text}")
  set(source "${source}" PARENT_SCOPE)
endfunction()

function(embed name file)
  read_script(${file})
  string(SHA1 sha "${source}")
  file(APPEND ${OUTPUT} "const Script ${name}{R\"lua(${source})lua\", \"${sha}\"};\n")
endfunction()

file(WRITE ${OUTPUT} "#include \"server/store/scripts.h\"\nnamespace lockbroker::store {\n")
embed(kLockScript batch)
embed(kMasterScript master)
embed(kDeposeScript depose)
embed(kSweepScript sweep)
embed(kIndexScript index)
embed(kBoardScript board)
embed(kCacheScript cache)
file(APPEND ${OUTPUT} "}\n")
