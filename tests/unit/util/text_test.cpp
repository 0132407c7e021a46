#include "launcher/util/text.h"

#include <gtest/gtest.h>

#include "launcher/util/table.h"

namespace warpline {
namespace {

TEST(Text, DemanglesOnlyMangledNames) {
  EXPECT_EQ(Demangle("_Z5saxpyifPfS_"), "saxpy(int, float, float*, float*)");
  EXPECT_EQ(Demangle("f"), "f");
  EXPECT_EQ(Demangle("_Z99broken"), "_Z99broken");
}

TEST(Text, ReplacesInvalidUtf8) {
  EXPECT_EQ(ValidUtf8("é😀"), "é😀");
  EXPECT_EQ(ValidUtf8("a\xFFz"), "a\uFFFDz");
  EXPECT_EQ(ValidUtf8("\xC0\x80"), "\uFFFD\uFFFD");
  EXPECT_EQ(ValidUtf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(ValidUtf8("\xE2\x82"), "\uFFFD\uFFFD");
}

TEST(Text, PrintableTextCannotSteerATerminal) {
  EXPECT_EQ(Printable("a\n\x1b[2J\xC2\x9B\xFF"), "a\\n\\x1b[2J\\u009b\uFFFD");
}

TEST(Text, CsvCellsStayText) {
  EXPECT_EQ(CsvText("a,\"b\"\n"), R"("a,""b""\n")");
  for (const std::string formula : {"=1+1", "+1", "-1", "@SUM(A1)", "  =1"}) {
    EXPECT_EQ(CsvText(formula), "\"'" + formula + "\"");
  }
  EXPECT_EQ(CsvText("\t=1"), R"("\t=1")");
}

TEST(Text, UnitsChangeAfterRounding) {
  EXPECT_EQ(FormatDuration(999), "999 ns");
  EXPECT_EQ(FormatDuration(999'700), "1.00 ms");
  EXPECT_EQ(FormatDuration(-12'340'000), "-12.3 ms");
  EXPECT_EQ(FormatDuration(9e12), "2.50 h");
  EXPECT_EQ(FormatBytes(12), "12 B");
  EXPECT_EQ(FormatBytes(4 << 20), "4.00 MiB");
  EXPECT_EQ(FormatCount(1234567), "1,234,567");
  EXPECT_EQ(Counted(1, "copy", "copies"), "1 copy");
  EXPECT_EQ(Counted(1000, "kernel"), "1,000 kernels");
}

TEST(Text, ElidesWholeCharactersInTheMiddle) {
  EXPECT_EQ(Elide("abcdefghijklmnop", 9), "abcd...op");
  EXPECT_EQ(Elide("elementwise_kernel<Add<int>>", 18), "eleme...<Add<int>>");
  for (size_t width = 0; width < 20; ++width) {
    const std::string text = Elide("卷积卷积a卷积卷积卷积", width);
    EXPECT_LE(DisplayWidth(text), width);
    EXPECT_EQ(ValidUtf8(text), text);
  }
}

TEST(Table, AlignsAndFits) {
  Table table({{"Time"}, {"Max", Table::Align::kRight, true}, {"Name", Table::Align::kLeft}});
  table.AddRow({"12.3 ms", "1 ms", "a_rather_long\nkernel_name"});
  EXPECT_EQ(table.Render(),
            "   Time   Max  Name\n"
            "12.3 ms  1 ms  a_rather_long\\nkernel_name\n");
  EXPECT_EQ(table.Render({.width = 24}),
            "   Time  Name\n"
            "12.3 ms  a_rather...name\n");
}

TEST(Terminal, WrapsAtSpaces) {
  EXPECT_EQ(Terminal{.width = 12}.Wrap("- one two three four", 2), "- one two\n  three four\n");
}

}  // namespace
}  // namespace warpline
