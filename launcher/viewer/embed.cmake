# cmake -DFILES=a;b -DOUTPUT=assets.cpp -P embed.cmake: defines what assets.h declares.
set(entries "")
foreach(file ${FILES})
  get_filename_component(name ${file} NAME)
  file(READ ${file} hex HEX)
  file(SIZE ${file} size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND entries "      {\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"launcher/viewer/assets.h\"

std::span<const warpline::viewer::Asset> warpline::viewer::Assets() {
  static constexpr Asset kAssets[] = {
${entries}  };
  return kAssets;
}
")
