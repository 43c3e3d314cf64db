#include "image/labels.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;

auto MakeParser(std::string_view text) {
  return [text] { ParseLabels(text); };
}

TEST(Labels, ParsesEverySupportedFormat) {
  for (
      const std::string text :
      {"n01 cat, tabby\n007 café", "n01 cat, tabby \r\n007 café\t", "n01 cat, tabby\r007 café",
       "\r\nn01 cat, tabby\r\r\n \n007 café", R"( ["n01 cat, tabby", "007 caf\u00e9"])",
       R"({"1": "007 café", "0": "n01 cat, tabby"})", R"({"007 café": 1, "n01 cat, tabby": 0})",
       R"({"007 café": "1", "n01 cat, tabby": "0"})",
       R"({"num_labels": 2, "id2label": {"0": "n01 cat, tabby", "1": "007 café"}, "label2id": {}})",
       R"({"architecture": "resnet18", "label_names": ["n01 cat, tabby", "007 café"]})",
       "{0: 'n01 cat, tabby',\r\n 1:'007 café',}", R"({u'007 caf\xe9': 1, u'n01 cat, tabby': 0})",
       "# Classes\nLABELS = (\n  'n01 cat, tabby',  # It's first.\n  \"007 café\",\n)",
       R"({"0": ["n01", "cat, tabby"], "1": ["007", "café"]})"}) {
    for (const char* mark : {"", "\xef\xbb\xbf"}) {
      for (const char* ending : {"", "\n", "\r\n \r\n\r\n"}) {
        EXPECT_THAT(ParseLabels(mark + text + ending), ElementsAre("n01 cat, tabby", "007 café"));
      }
    }
  }
}

TEST(Labels, KeysAreSortedNumerically) {
  std::string text = R"({"10": "ten")";
  for (int i = 0; i < 10; ++i) text += ", \"" + std::to_string(i) + R"(": "digit")";
  EXPECT_EQ(ParseLabels(text + "}").at(10), "ten");
}

TEST(Labels, LinesAreNotParsedAsJson) {
  EXPECT_THAT(ParseLabels("[background]\n1.50\nnull\n\"a\"\n#\n#\n"),
              ElementsAre("[background]", "1.50", "null", "\"a\"", "#", "#"));
}

TEST(Labels, OtherEncodingsAreErrors) {
  EXPECT_THAT(MakeParser("cat\ncaf\xe9\n"), FailsWith<InputError>("line 2", "UTF-8"));
  EXPECT_THAT(MakeParser("[\"caf\xe9\"]"), FailsWith<InputError>("UTF-8"));
  EXPECT_THAT(MakeParser({"a\0\n\0", 4}), FailsWith<InputError>("line 1", "UTF-8"));
}

TEST(Labels, RejectsMissingAndDuplicateIndices) {
  EXPECT_THAT(MakeParser(R"({"1": "cat", "2": "dog"})"), FailsWith<InputError>("lack the index 0"));
  EXPECT_THAT(MakeParser(R"({"cat": 0, "dog": 2})"), FailsWith<InputError>("lack the index 1"));
  EXPECT_THAT(MakeParser(R"({"cat": 0, "dog": 0})"),
              FailsWith<InputError>("both have the index 0"));
  EXPECT_THAT(MakeParser(R"({"model_type": "vit"})"), FailsWith<InputError>("id2label"));
}

TEST(Labels, NumbersMayBeLabels) {
  EXPECT_THAT(ParseLabels(R"({"0": 1, "1": 0, "10": 2})"), ElementsAre("1", "0", "10"));
  EXPECT_THAT(ParseLabels(R"({"0": "1", "1": "2", "2": "0"})"), ElementsAre("1", "2", "0"));
}

TEST(Labels, PythonStringsKeepTheirText) {
  EXPECT_THAT(ParseLabels(R"({0: "jack-o'-lantern", 1: 'it\'s "#1", (a)', 2: '\U0001f408\\'})"),
              ElementsAre("jack-o'-lantern", "it's \"#1\", (a)", "\U0001f408\\"));
}

TEST(Labels, JsonUnderAnotherLineIsNotReadAsText) {
  EXPECT_THAT(ParseLabels("// exported\n[\"cat\"]"), ElementsAre("cat"));
  EXPECT_THAT(MakeParser("```json\n[\"cat\"]\n```"),
              FailsWith<InputError>("not valid JSON", "line 1"));
}

TEST(Labels, BadJsonIsAnError) {
  EXPECT_THAT(MakeParser("[“cat”]"),
              ::testing::ThrowsMessage<InputError>(::testing::EndsWith("invalid literal")));
  EXPECT_THAT(MakeParser("{0: 'cat"), FailsWith<InputError>("not valid JSON", "line 1"));
  EXPECT_THAT(MakeParser(R"(["cat", 7])"), FailsWith<InputError>("label 1 is not a string"));
  EXPECT_THAT(MakeParser("[]"), FailsWith<InputError>("no labels"));
}

TEST(Labels, ErrorsNameTheFile) {
  const TemporaryDirectory directory;
  EXPECT_THAT(ReadLabels(directory.Write("good.txt", "cat\n")), ElementsAre("cat"));
  EXPECT_THAT([&] { ReadLabels(directory.Write("empty.txt", "")); },
              FailsWith<InputError>("empty.txt: there are no labels"));
  EXPECT_THAT([&] { ReadLabels(directory / "absent.txt"); }, FailsWith<FileError>("absent.txt"));
}

}  // namespace
}  // namespace catamount::testing
