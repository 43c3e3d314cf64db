// Finds and reads the column of an image list that holds the classes.
#include <algorithm>
#include <exception>
#include <functional>
#include <optional>
#include <string>

#include "base/check.h"
#include "image/image_list.h"

namespace catamount {
namespace {

enum class ColumnKind : uint8_t { kIndexOrLabel, kIndex, kLabel };

/// Returns what a column's header says that it contains, or nullopt if it does not name classes.
std::optional<ColumnKind> FindColumnKind(const ImageList& list, size_t column) {
  if (list.header.empty()) return std::nullopt;
  const std::string name = NormalizeClassName(list.header[column]);
  for (const std::string stem : {"label", "labels", "class", "category", "target", "y", "synset",
                                 "wnid", "truelabel", "trueclass", "groundtruth"}) {
    if (name == stem) return ColumnKind::kIndexOrLabel;
    if (name == stem + "name") return ColumnKind::kLabel;
    if (name == stem + "id" || name == stem + "idx" || name == stem + "index") {
      return ColumnKind::kIndex;
    }
  }
  return std::nullopt;
}

template <class Predicate>
bool AllCellsSatisfy(const ImageList& list, size_t column, const Predicate& predicate) {
  return std::ranges::all_of(
      list.rows, [&](const auto& row) { return static_cast<bool>(predicate(row.cells[column])); });
}

/// Whether `column` numbers the rows, as in the files that pandas, R and im2rec write.
bool IsRowNumberColumn(const ImageList& list, size_t column) {
  if (list.column_count == 2) return false;
  if (!list.header.empty()) {
    const std::string name = NormalizeClassName(list.header[column]);
    if (name.empty() || name == "id" || name == "unnamed0") return true;
  }
  int64_t next = ParseWholeNumber(list.rows[0].cells[column]) == 0 ? 0 : 1;
  return column == 0 && AllCellsSatisfy(list, column, [&](const std::string& cell) {
           return ParseWholeNumber(cell) == next++;
         });
}

/// For a table with no class header: returns the columns of labels, and the column of indices.
std::vector<size_t> InferClassColumns(const ImageList& list, const ClassNames& names) {
  std::vector<size_t> remaining;
  std::vector<size_t> numeric;
  std::vector<size_t> chosen;
  for (size_t column = 0; column < list.column_count; ++column) {
    const auto has_no_label = [&](const std::string& cell) {
      return ParseWholeNumber(cell) || !names.FindLabel(cell);
    };
    if (column == list.path_column ||
        AllCellsSatisfy(list, column, std::mem_fn(&std::string::empty))) {
      continue;
    }
    if (!AllCellsSatisfy(list, column, has_no_label)) chosen.push_back(column);
    if (IsRowNumberColumn(list, column)) continue;
    remaining.push_back(column);
    if (AllCellsSatisfy(list, column, ParseWholeNumber)) numeric.push_back(column);
  }
  // Without a header, "path,number" is a path and its class, whatever follows.
  if (list.header.empty() && list.path_column == 0 && std::ranges::count(numeric, 1) > 0) {
    chosen.push_back(1);
  }
  if (!chosen.empty()) return chosen;
  if (list.header.empty() && numeric.size() == 1) return numeric;
  Check<InputError>(!remaining.empty(), "line {}: expected a class after the image's name",
                    list.rows[0].line_number);
  // In a wider table, a number under another name may be anything, such as a width.
  Check<InputError>(remaining.size() == 1 && (numeric.empty() || list.column_count == 2),
                    "cannot tell which column holds the classes; name it 'label' in a header row");
  return remaining;
}

/// Numbers are class indices, unless they are all labels of the model too.
ColumnKind InferNumberKind(const ImageList& list, size_t column, const ClassNames& names) {
  const auto is_label = [&](const std::string& cell) { return names.FindLabel(cell).has_value(); };
  const auto is_index = [&](const std::string& cell) { return names.FindIndex(cell).has_value(); };
  if (!AllCellsSatisfy(list, column, is_label)) return ColumnKind::kIndex;
  if (!AllCellsSatisfy(list, column, is_index)) return ColumnKind::kLabel;
  for (const ImageList::Row& row : list.rows) {
    const std::string& cell = row.cells[column];
    Check<InputError>(
        names.FindLabel(cell) == names.FindIndex(cell),
        "line {}: {} is both a class index and the label of class {}; name the column "
        "'class_index' or 'class_name' in a CSV header row",
        row.line_number, cell, names.FindLabel(cell).value_or(0));
  }
  return ColumnKind::kIndex;
}

std::vector<int64_t> ReadClassColumn(const ImageList& list, size_t column,
                                     const ClassNames& names) {
  ColumnKind kind = FindColumnKind(list, column).value_or(ColumnKind::kIndexOrLabel);
  if (kind == ColumnKind::kIndexOrLabel) kind = InferNumberKind(list, column, names);
  std::vector<int64_t> classes;
  for (const ImageList::Row& row : list.rows) {
    const std::string& cell = row.cells[column];
    WithErrorContext(fmt::format("line {}", row.line_number), [&] {
      Check<InputError>(!cell.empty(), "expected a class after the image's name");
      classes.push_back(kind == ColumnKind::kIndex && ParseWholeNumber(cell)
                            ? names.GetIndex(cell)
                            : names.GetLabel(cell));
    });
  }
  return classes;
}

}  // namespace

std::vector<int64_t> ReadListedClasses(const ImageList& list, const ClassNames& names) {
  std::vector<size_t> columns;
  for (size_t column = 0; column < list.column_count; ++column) {
    if (column != list.path_column && FindColumnKind(list, column)) columns.push_back(column);
  }
  const bool is_named = !columns.empty();
  if (!is_named) columns = InferClassColumns(list, names);

  std::vector<int64_t> classes;
  size_t used_column = 0;
  std::exception_ptr first_error;
  for (const size_t column : columns) {
    std::vector<int64_t> candidate;
    try {
      candidate = ReadClassColumn(list, column, names);
    } catch (const InputError&) {
      // A model without labels can use class_id, though not the class_name beside it.
      if (!is_named) throw;
      if (!first_error) first_error = std::current_exception();
      continue;
    }
    const size_t row = std::ranges::mismatch(classes, candidate).in1 - classes.begin();
    if (row < classes.size()) {
      Fail<InputError>(
          "line {}: column {} gives class {}, but column {} gives class {}; remove one",
          list.rows[row].line_number, used_column + 1, classes[row], column + 1, candidate[row]);
    }
    classes = std::move(candidate);
    used_column = column;
  }
  if (classes.empty()) std::rethrow_exception(first_error);
  return classes;
}

}  // namespace catamount
