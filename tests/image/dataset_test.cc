#include "image/dataset.h"

#include <gmock/gmock.h>

#include "image/class_names.h"
#include "support/errors.h"
#include "support/files.h"

namespace catamount::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using Names = std::vector<std::string>;

class DatasetTest : public ::testing::Test {
 protected:
  void CreateFiles(const Names& names) const {
    for (const std::string& name : names) {
      fs::create_directories((directory / name).parent_path());
      directory.Write(name, "");
    }
  }

  Names GetRelativePaths(const ImageFiles& files) const {
    Names names;
    for (const fs::path& path : files.paths)
      names.push_back(path.lexically_relative(directory.path()));
    return names;
  }

  /// Returns the class of one image in each of `subdirectories`, in sorted order.
  static std::vector<int64_t> ListClasses(const Names& subdirectories, const Names& labels,
                                          int count) {
    const TemporaryDirectory set;
    for (const std::string& name : subdirectories) {
      fs::create_directory(set / name);
      set.Write(name + "/a.jpg", "");
    }
    return ListLabelledImages(set.path(), labels, count).classes;
  }

  TemporaryDirectory directory;
  const Names labels = {"n01440764 tench, Tinca tinca", "n02012849 crane", "n03126707 crane",
                        "n02123045 tabby, tabby cat"};
};

TEST_F(DatasetTest, SearchesADirectoryAndCountsSkippedEntries) {
  CreateFiles(
      {"b/deep/c.WebP", "a 1.JPEG", "b/._c.jpg", ".git/d.png", "__MACOSX/e.png", "notes.txt"});
  fs::create_directory_symlink(directory.path(), directory / "b/loop");
  fs::create_directory_symlink(directory / "b/deep", directory / "link");
  const ImageFiles files = ListImages(directory.path());
  EXPECT_THAT(GetRelativePaths(files), ElementsAre("a 1.JPEG", "b/deep/c.WebP", "link/c.WebP"));
  EXPECT_EQ(files.skipped_count, 5);  // Two files, two hidden directories, and the loop.
  EXPECT_THAT(GetRelativePaths(ListImages(directory.path(), Subdirectories::kIgnore)),
              ElementsAre("a 1.JPEG"));
  EXPECT_EQ(ListImages(directory.path(), Subdirectories::kIgnore).skipped_subdirectories, 2);
}

TEST_F(DatasetTest, RecognizesImagesByExtensionOrSignature) {
  CreateFiles({"a.jfif", "b.BMP", "c.tif", "d.gif", "e.avif", "f.HEIC"});
  directory.Write("no extension", "\xff\xd8\xff\xe0");
  directory.Write("raw.NEF", std::string("MM\0*", 4));
  const ImageFiles files = ListImages(directory.path());
  EXPECT_EQ(files.size(), 7);
  EXPECT_EQ(files.skipped_count, 1);
}

TEST_F(DatasetTest, ExplainsWhyThereAreNoImages) {
  EXPECT_THAT([&] { ListImages(directory.path()); }, FailsWith<InputError>("holds no JPEG"));
  CreateFiles({"a.pdf", "b.txt"});
  EXPECT_THAT([&] { ListImages(directory.path()); }, FailsWith<InputError>("only 2 other files"));
  EXPECT_THAT([&] { ListImages(directory / "absent"); }, FailsWith<FileError>("absent"));
  EXPECT_THAT([&] { ListImages(directory.Write("list", "\n")); },
              FailsWith<InputError>("the list"));
  EXPECT_THAT([&] { ListImages(directory.Write("list", "\xff\xfe")); },
              FailsWith<InputError>("UTF-8"));
}

TEST_F(DatasetTest, ReadsCommonListSyntaxes) {
  CreateFiles({"z, 1.jpg copy.JPG", "sub/é.png"});
  for (const char* text : {"z, 1.jpg copy.JPG 3\nsub/é.png 0",
                           "\xef\xbb\xbfz, 1.jpg copy.JPG\t3 \r\n\r\nsub\\é.png   0\r\n",
                           "file,label\n\"z, 1.jpg copy.JPG\",\"3\"\nsub/é.png,0,\n,\n",
                           "# was a.jpg\nz, 1.jpg copy.JPG;Tabby cat\rsub/é.png;n01440764"}) {
    SCOPED_TRACE(text);
    const fs::path list = directory.Write("val_map.txt", text);
    const LabelledImages images = ListLabelledImages(directory.path(), labels, 4);
    EXPECT_THAT(GetRelativePaths(images.files), ElementsAre("z, 1.jpg copy.JPG", "sub/é.png"));
    EXPECT_THAT(images.classes, ElementsAre(3, 0));
    EXPECT_EQ(ListImages(list).paths, images.files.paths);
  }
}

TEST_F(DatasetTest, ReadsATableWithAnyColumns) {
  CreateFiles({"a, b.jpg", "c.png"});
  for (const char* text : {
           "label,file\n3,\"a, b.jpg\"\n0,c.png\n",
           "3;a, b.jpg\r\n0;c.png\r\n",
           "tabby\ta, b.jpg\t640\ntench\tc.png\t480\n",
           "\"a, b.jpg\",3,640,train\nc.png,0,480,test",
           ",path,width,Class ID,predicted\n0,\"a, b.jpg\",1,3.0,tench\n1,c.png,2,0.0,tench\n",
           "id|animal|image\n1|tabby cat|a, b.jpg\n2|tench|c.png\n",
           "0\t3.0e+00\ta, b.jpg\n1\t0.000000\tc.png\n",
           "x,file,class_name,class_id\n\"x\ny.jpg\",\"a, b.jpg\",tabby,3\n,,,\n5\",c.png,tench,0",
       }) {
    SCOPED_TRACE(text);
    const LabelledImages images = ListLabelledImages(directory.Write("list.csv", text), labels, 4);
    EXPECT_THAT(GetRelativePaths(images.files), ElementsAre("a, b.jpg", "c.png"));
    EXPECT_THAT(images.classes, ElementsAre(3, 0));
    EXPECT_EQ(images.files.skipped_count, 0);
  }
  EXPECT_EQ(ListImages(directory.Write("list.csv", "file,y\nc.png,0\nd.pdf,1\n,2")).skipped_count,
            2);
}

TEST_F(DatasetTest, RejectsAnAmbiguousTable) {
  CreateFiles({"a.jpg", "b.jpg"});
  const auto read = [&](const char* text, const Names& names) {
    return
        [=, this] { return ListLabelledImages(directory.Write("list", text), names, 4).classes; };
  };
  EXPECT_THAT(read("file,first,second\na.jpg,1,2", labels), FailsWith<InputError>("which column"));
  EXPECT_THAT(read("id,file,width\n7,a.jpg,2", labels), FailsWith<InputError>("which column"));
  EXPECT_THAT(read("file,class_id,class_name\na.jpg,1,tench", labels),
              FailsWith<InputError>("line 2: column 2 gives class 1"));
  EXPECT_THAT(read("id,file,animal\n0,a.jpg,tench\n1,b.jpg,tenhc", labels),
              FailsWith<InputError>("line 3", "'tenhc'"));
  EXPECT_THAT(read("label,file\n0,c.jpg\n1,b.jpg", labels), FailsWith<FileError>("line 2"));

  const Names digits = {"1", "2", "3", "4"};
  EXPECT_THAT(read("a.jpg 1\nb.jpg 2", digits), FailsWith<InputError>("both a class index"));
  EXPECT_THAT(read("a.jpg 1\nb.jpg 4", digits)(), ElementsAre(0, 3));
  EXPECT_THAT(read("a.jpg 1\nb.jpg 0", digits)(), ElementsAre(1, 0));
  EXPECT_THAT(read("file,class_index\na.jpg,1", digits)(), ElementsAre(1));
  EXPECT_THAT(read("file,class_name\na.jpg,1", digits)(), ElementsAre(0));
}

TEST_F(DatasetTest, NamesTheBadLineOfAList) {
  CreateFiles({"a.jpg"});
  const auto make_reader = [&](const std::string& line) {
    return
        [=, this] { ListLabelledImages(directory.Write("list", "a.jpg 0\n\n" + line), labels, 4); };
  };
  EXPECT_THAT(make_reader("b.jpg 1"), FailsWith<FileError>("line 3: there is no file"));
  EXPECT_THAT(make_reader("a.jpg"), FailsWith<InputError>("line 3: expected a class"));
  EXPECT_THAT(make_reader("a.jpg 4"), FailsWith<InputError>("0 to 3"));
  EXPECT_THAT(make_reader("a.jpg -1"), FailsWith<InputError>("0 to 3"));
  EXPECT_THAT(make_reader("a.jpg crane"), FailsWith<InputError>("several"));
}

TEST_F(DatasetTest, MatchesSubdirectoriesByNameOrElseByOrder) {
  EXPECT_THAT(ListClasses({"Tabby_Cat", "n03126707", "tench"}, labels, 4), ElementsAre(3, 2, 0));
  EXPECT_THAT(ListClasses({"cat", "dog"}, {"dog", "cat"}, 2), ElementsAre(1, 0));
  EXPECT_THAT(ListClasses({"a", "b"}, {"LABEL_0", "LABEL_1"}, 2), ElementsAre(0, 1));
  EXPECT_THAT(ListClasses({"a", "b"}, {}, 2), ElementsAre(0, 1));
  EXPECT_THAT(ListClasses({"10", "2"}, {}, 11), ElementsAre(10, 2));
  EXPECT_THAT(ListClasses({"1", "2"}, {"1", "2"}, 2), ElementsAre(0, 1));
}

TEST_F(DatasetTest, MatchesSubdirectoriesInOtherSpellings) {
  const std::vector<std::pair<Names, Names>> cases = {
      {{"green-pear", "red-apple"}, {"red apple", "green pear"}},
      {{"GreenPear", "Red.Apple"}, {"red_apple", "green  pear"}},
      {{"green", "red"}, {"0 red", "1 green"}},
      {{"green", "red"}, {"1: red", "2: green"}},
      {{"e\u0301clair", "e\u0301pe\u0301e"}, {"\u00c9p\u00e9e", "\u00c9clair"}},
      {{"STRASSE", "\uff37eg"}, {"weg", "Stra\u00dfe"}},
      {{"C", "C++"}, {"C++", "C"}},
      {{"A", "a"}, {"a", "A"}},
      {{"1.5", "15"}, {"15", "1.5"}},
      {{"10-euro", "5-euro"}, {"5 euro", "10 euro"}}};
  for (const auto& [directories, names] : cases) {
    EXPECT_THAT(ListClasses(directories, names, 2), ElementsAre(1, 0)) << directories[0];
  }
  EXPECT_THAT(ListClasses({"002.Tern"}, {"gull", "tern"}, 2), ElementsAre(1));
}

TEST(ClassNames, ImageNetDirectoriesAreInTheOrderOfItsLabels) {
  Names directories(1000, "n02000000");
  directories.front() = "n01440764";
  directories.back() = "n15075141";
  Names labels(1000, "other");
  labels.front() = "tench";
  labels.back() = "toilet tissue";
  EXPECT_EQ(ClassNames(labels, 1000).MatchDirectories(directories).classes[7], 7);
  std::swap(labels[0], labels[1]);
  EXPECT_THAT([&] { ClassNames(labels, 1000).MatchDirectories(directories); },
              FailsWith<InputError>("n01440764"));
}

TEST_F(DatasetTest, MatchesAnotherModelsLabels) {
  const ClassNames names(labels, 4);
  EXPECT_THAT(names.MatchLabels(Names{"tabby", "crane", "crane", "Tench"}),
              ElementsAre(3, 1, 2, 0));
  EXPECT_THAT([&] { names.MatchLabels(Names{"tench", "crane", "crane", "dog"}); },
              FailsWith<InputError>("'dog'"));
  EXPECT_THAT([&] { names.MatchLabels(Names{"tench", "crane", "crane", "tench"}); },
              FailsWith<InputError>("same class"));
}

TEST_F(DatasetTest, DoesNotGuessClasses) {
  EXPECT_THAT(([] { ListClasses({"cats", "dogs"}, {"dog", "cat"}, 2); }),
              FailsWith<InputError>("'cats'"));
  EXPECT_THAT(([] { ListClasses({"50 euro"}, {"dollar", "euro"}, 2); }),
              FailsWith<InputError>("'50 euro'"));
  EXPECT_THAT([] { ListClasses({"a", "b"}, {}, 3); },
              FailsWith<InputError>("2 subdirectories to 3"));
  EXPECT_THAT(([] { ListClasses({"cats", "dog"}, {"dog", "cat"}, 2); }),
              FailsWith<InputError>("'cats'"));
  CreateFiles({"a/a.jpg", "b/b.jpg", "loose.jpg"});
  EXPECT_THAT([&] { ListLabelledImages(directory.path(), {}, 2); },
              FailsWith<InputError>("loose.jpg has no class"));
}

}  // namespace
}  // namespace catamount::testing
