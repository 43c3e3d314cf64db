#include "mutate.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>
#include <unordered_map>

#include "artifact_generated.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace catamount::fuzz {
namespace {

template <class List>
auto& Pick(List& list, Random& random) {
  return list[random() % list.size()];
}

/// Returns a small number, a neighbour of `old`, or less often a boundary value of an integer type.
int64_t MutateInteger(int64_t old, Random& random) {
  const auto near = [&](uint64_t number) { return number + random() % 3 - 1; };
  const uint64_t edge = near(uint64_t{1} << (random() % 64));
  const std::array<uint64_t, 8> choices = {near(old),
                                           near(0),
                                           random() % 5,
                                           random() % 17 - 6,
                                           near(2 * static_cast<uint64_t>(old)),
                                           edge,
                                           -edge,
                                           near(uint64_t{1} << (random() % 2 == 0 ? 31 : 63))};
  return static_cast<int64_t>(Pick(choices, random));
}

float PickReal(Random& random) {
  using Limits = std::numeric_limits<float>;
  const std::array choices = {0.0F,
                              0.5F,
                              1.0F,
                              2.5F,
                              1e-3F,
                              1e-9F,
                              1e4F,
                              3e9F,
                              1e19F,
                              Limits::denorm_min(),
                              Limits::max(),
                              Limits::infinity(),
                              Limits::quiet_NaN()};
  return Pick(choices, random) * (random() % 4 == 0 ? -1.0F : 1.0F);
}

template <class T>
void MutateNumberAt(char* address, Random& random) {
  T number{};
  std::memcpy(&number, address, sizeof(T));
  if constexpr (std::is_integral_v<T>) {
    number = static_cast<T>(MutateInteger(number, random));
  } else {
    number = PickReal(random);
  }
  std::memcpy(address, &number, sizeof(T));
}

void MutateBytes(std::string& bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 32);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
}

/// Mutates one element, treating `bytes` as an array of numbers.
void MutateElement(std::string& bytes, Random& random) {
  const auto address = [&](size_t width) {
    return &bytes[random() % (bytes.size() / width) * width];
  };
  if (bytes.size() < 4) return MutateBytes(bytes);
  if (bytes.size() % 8 == 0 && random() % 2 == 0)
    return MutateNumberAt<int64_t>(address(8), random);
  if (random() % 2 == 0) return MutateNumberAt<int32_t>(address(4), random);
  MutateNumberAt<float>(address(4), random);
}

/// Fragments of earlier inputs, by the context in which they occurred. Splicing one into the same
/// context elsewhere gives a layer another layer's type, attribute or operand.
class FragmentPool {
 public:
  void Add(uint64_t context, std::string_view fragment, Random& random) {
    constexpr size_t kMaxContexts = 1 << 15;
    constexpr size_t kMaxFragments = 256;
    if (fragment.size() > 512 ||
        (fragments_.size() >= kMaxContexts && !fragments_.contains(context)))
      return;
    std::vector<std::string>& known = fragments_[context];
    if (std::ranges::find(known, fragment) != known.end()) return;
    (known.size() < kMaxFragments ? known.emplace_back() : Pick(known, random)) = fragment;
  }

  std::string Take(uint64_t context, Random& random) const {
    const auto found = fragments_.find(context);
    return found == fragments_.end() ? "" : Pick(found->second, random);
  }

 private:
  std::unordered_map<uint64_t, std::vector<std::string>> fragments_;
};

// Protobuf, without a schema.

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct WireField {
  uint64_t tag = 0;
  size_t start = 0;    ///< Of the tag.
  size_t payload = 0;  ///< After the tag and any length.
  size_t end = 0;
  std::optional<size_t> parent;
  uint64_t outer_path = 0;  ///< A hash of the enclosing fields' tags.

  uint64_t path() const { return outer_path * 1'000'003 + tag; }
};

std::optional<uint64_t> ReadVarint(std::string_view bytes, size_t& at) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && at < bytes.size(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[at++]);
    number |= uint64_t{byte & 127U} << shift;
    if (byte < 128) return number;
  }
  return std::nullopt;
}

bool IsPrintable(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' '; });
}

/// Adds the fields within `parent`, or those of the whole message, if they parse.
void AddFields(std::string_view bytes, std::optional<size_t> parent,
               std::vector<WireField>& fields) {
  const size_t before = fields.size();
  const WireField outer = parent ? fields[*parent] : WireField{.end = bytes.size()};
  bytes = bytes.substr(0, outer.end);
  for (size_t at = outer.payload; at < bytes.size();) {
    WireField field = {.start = at, .parent = parent, .outer_path = outer.path()};
    field.tag = ReadVarint(bytes, at).value_or(0);
    field.payload = at;
    std::optional<uint64_t> size;
    if (field.tag % 8 == kVarint && ReadVarint(bytes, at)) size = 0;
    if (field.tag % 8 == kFixed64) size = 8;
    if (field.tag % 8 == kFixed32) size = 4;
    if (field.tag % 8 == kDelimited) {
      size = ReadVarint(bytes, at);
      field.payload = at;
    }
    if (field.tag < 8 || field.tag > 1024 || !size || *size > bytes.size() - at) {
      return fields.resize(before);
    }
    field.end = at += *size;
    fields.push_back(field);
  }
}

std::string EncodeField(uint64_t tag, std::string_view payload) {
  std::string bytes;
  AppendVarint(tag, bytes);
  if (tag % 8 == kDelimited) AppendVarint(payload.size(), bytes);
  return bytes.append(payload);
}

std::string MutatePayload(uint64_t tag, std::string payload, Random& random) {
  const bool is_packed = tag % 8 == kDelimited && payload.size() % 4 != 0 && !IsPrintable(payload);
  if (tag % 8 == kVarint || is_packed) {
    const size_t start = is_packed ? random() % payload.size() : 0;
    size_t end = start;
    std::string number;
    AppendVarint(MutateInteger(static_cast<int64_t>(ReadVarint(payload, end).value_or(0)), random),
                 number);
    payload.replace(start, end - start, number);
  } else {
    MutateElement(payload, random);
  }
  return payload;
}

void MutateProtobuf(std::string& bytes, Random& random) {
  static FragmentPool pool;
  const auto fragment = [&](size_t start, size_t end) { return bytes.substr(start, end - start); };
  std::vector<WireField> fields;
  AddFields(bytes, std::nullopt, fields);
  std::vector<size_t> leaves;
  for (size_t i = 0; i < fields.size(); ++i) {
    const size_t before = fields.size();
    const bool is_delimited = fields[i].tag % 8 == kDelimited;
    if (is_delimited && IsPrintable(fragment(fields[i].payload, fields[i].end))) continue;
    if (is_delimited) AddFields(bytes, i, fields);
    if (fields.size() == before) leaves.push_back(i);
  }
  if (leaves.empty()) return MutateBytes(bytes);
  for (int i = 0; i < 8; ++i) {
    const WireField& seen = Pick(fields, random);
    pool.Add(seen.path(), fragment(seen.start, seen.end), random);
    pool.Add(~seen.outer_path, fragment(seen.start, seen.end), random);
  }

  const auto strategy = random() % 10;
  const WireField* field = strategy < 5 ? &fields[Pick(leaves, random)] : &Pick(fields, random);
  std::string changed = fragment(field->start, field->end);
  if (strategy < 5) {
    changed = EncodeField(field->tag,
                          MutatePayload(field->tag, fragment(field->payload, field->end), random));
  } else if (strategy == 5) {
    changed = random() % 2 == 0 ? "" : changed + changed;
  } else if (strategy == 6) {
    changed += pool.Take(~field->outer_path, random);
  } else if (strategy == 7) {
    changed = pool.Take(field->path(), random);
  } else {  // Copies a sibling's payload, such as another tensor of this file.
    std::vector<const WireField*> siblings;
    for (const WireField& other : fields) {
      if (other.outer_path == field->outer_path && other.tag % 8 == field->tag % 8)
        siblings.push_back(&other);
    }
    const WireField& other = *Pick(siblings, random);
    changed = EncodeField(field->tag, fragment(other.payload, other.end));
  }
  for (; field->parent; field = &fields[*field->parent]) {
    const WireField& outer = fields[*field->parent];
    changed.insert(0, fragment(outer.payload, field->start))
        .append(fragment(field->end, outer.end));
    changed = EncodeField(outer.tag, changed);
  }
  bytes.replace(field->start, field->end - field->start, changed);
}

// Text, as words and separators.

std::vector<std::string_view> SplitWords(std::string_view text) {
  const auto is_letter = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_' || c == '.' || c == '-';
  };
  std::vector<std::string_view> words;
  for (const char* end = text.begin(); end != text.end();) {
    const char* start = std::find_if(end, text.end(), is_letter);
    end = std::find_if_not(start, text.end(), is_letter);
    if (start != end) words.emplace_back(start, end);
  }
  return words;
}

bool IsBalanced(std::string_view text) {
  int depth = 0;
  for (const char c : text) {
    if (c == '{' || c == '[' || c == '(') ++depth;
    if ((c == '}' || c == ']' || c == ')') && --depth < 0) return false;
  }
  return depth == 0;
}

void MutateText(std::string& text, Random& random) {
  static FragmentPool pool;
  const std::vector<std::string_view> words = SplitWords(text);
  if (words.size() < 2) return MutateBytes(text);
  const std::hash<std::string_view> hash;
  const auto any_word = [&] { return 1 + random() % (words.size() - 1); };
  // The few words before word `i`, such as a setting and its value.
  const auto phrase_before = [&](size_t i) {
    const std::string_view phrase(words[i - std::min<size_t>(i, 1 + random() % 4)].begin(),
                                  words[i].begin());
    return IsBalanced(phrase) ? phrase : phrase.substr(phrase.size());
  };
  for (int n = 0; n < 8; ++n) {
    const size_t i = any_word();
    pool.Add(hash(words[i - 1]), words[i], random);
    pool.Add(~hash(words[i]), phrase_before(i), random);
  }
  const auto replace = [&](std::string_view old, const std::string& with) {
    text.replace(old.data() - text.data(), old.size(), with);
  };

  std::vector<std::string_view> numbers;
  std::ranges::copy_if(words, std::back_inserter(numbers), [](std::string_view word) {
    return word.find_first_not_of("-.0123456789e") == std::string_view::npos;
  });
  const auto strategy = random() % 10;
  const size_t i = any_word();
  if (strategy < 5 && !numbers.empty()) {
    const std::string_view number = Pick(numbers, random);
    const bool is_real = (number.find('.') != std::string_view::npos) != (random() % 16 == 0);
    const int64_t old = std::strtoll(std::string(number).c_str(), nullptr, 10);
    replace(number, is_real ? fmt::format("{}", PickReal(random))
                            : fmt::format("{}", MutateInteger(old, random)));
  } else if (strategy < 8) {
    replace(words[i], pool.Take(hash(words[i - 1]), random));
  } else if (strategy == 8) {
    replace(words[i].substr(0, 0), pool.Take(~hash(words[i]), random));
  } else {
    replace(phrase_before(i), "");
  }
}

// An artifact's index, whose numbers are changed in place.

struct IndexNumbers {
  static void Add(const void* table, flatbuffers::voffset_t field,
                  std::vector<const uint8_t*>& kind) {
    const uint8_t* address = static_cast<const flatbuffers::Table*>(table)->GetAddressOf(field);
    if (address != nullptr) kind.push_back(address);
  }

  void Add(const stored::Attribute& attribute) {
    Add(&attribute, stored::Attribute::VT_INTEGER, integers);
    Add(&attribute, stored::Attribute::VT_REAL, reals);
    Add(&attribute, stored::Attribute::VT_BLOB, references);
    if (attribute.dim() != nullptr) Add(attribute.dim(), stored::Dim::VT_CONSTANT, integers);
    if (attribute.graph() != nullptr) Add(*attribute.graph());
    if (attribute.items() == nullptr) return;
    for (const stored::Attribute* item : *attribute.items()) Add(*item);
  }

  void Add(const stored::Graph& graph) {
    for (const stored::Node* node : *graph.nodes()) {
      for (const stored::Attribute* attribute : *node->attributes()) Add(*attribute);
      for (size_t i = 0; i < node->operands()->size(); ++i) {
        references.push_back(node->operands()->Data() + i * sizeof(uint32_t));
      }
    }
  }

  std::vector<const uint8_t*> integers;
  std::vector<const uint8_t*> reals;
  std::vector<const uint8_t*> references;
};

void MutateIndex(std::string& bytes, Random& random) {
  if (!IsArtifactIndex(bytes)) return MutateBytes(bytes);
  IndexNumbers numbers;
  numbers.Add(*stored::GetIndex(bytes.data())->graph());
  const auto any = [&](const std::vector<const uint8_t*>& addresses) {
    return &bytes[reinterpret_cast<const char*>(Pick(addresses, random)) - bytes.data()];
  };
  const auto strategy = random() % 10;
  if (strategy < 6 && !numbers.integers.empty()) {
    MutateNumberAt<int64_t>(any(numbers.integers), random);
  } else if (strategy < 7 && !numbers.reals.empty()) {
    MutateNumberAt<double>(any(numbers.reals), random);
  } else if (strategy < 9 && !numbers.references.empty()) {
    MutateNumberAt<uint32_t>(any(numbers.references), random);
  } else {
    MutateElement(bytes, random);
  }
}

}  // namespace

void AppendVarint(uint64_t number, std::string& bytes) {
  for (; number >= 128; number >>= 7) bytes += static_cast<char>(number | 128);
  bytes += static_cast<char>(number);
}

bool IsArtifactIndex(const std::string& bytes) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  return stored::VerifyIndexBuffer(verifier);
}

void MutatePart(PartFormat format, std::string& part, Random& random) {
  if (random() % 8 == 0) return MutateBytes(part);
  switch (format) {
    case PartFormat::kBytes:
      return random() % 4 == 0 ? MutateElement(part, random) : MutateBytes(part);
    case PartFormat::kText:
      return MutateText(part, random);
    case PartFormat::kProtobuf:
      return MutateProtobuf(part, random);
    case PartFormat::kArtifactIndex:
      return MutateIndex(part, random);
  }
}

}  // namespace catamount::fuzz
