// Structure-aware mutations, which preserve a file's syntax so that it passes the parser.
#pragma once

#include <random>
#include <string>

#include "target.h"

namespace catamount::fuzz {

using Random = std::minstd_rand;

void MutatePart(PartFormat format, std::string& part, Random& random);

bool IsArtifactIndex(const std::string& bytes);

void AppendVarint(uint64_t number, std::string& bytes);

}  // namespace catamount::fuzz
