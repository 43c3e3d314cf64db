# Cross-compiles the back ends' tests for AArch64, into build/aarch64/backends_test.
#
# CMake would need every library installed for that architecture. These layers use only libraries
# that work from their headers or sources, which are the same for all architectures.

OUT := build/aarch64
GOOGLETEST := /usr/src/googletest
KERNELS := src/backends/cpu/kernels
# As in CMake's build, each directory is one translation unit, apart from Highway's kernels.
DIRECTORIES := $(filter-out $(KERNELS),$(shell find src/base src/graph src/backends tests/backends -type d)) \
           src/cores
SOURCES := $(wildcard $(KERNELS)/*.cc) cmake/aarch64_topology.cc \
           $(GOOGLETEST)/googletest/src/gtest-all.cc $(GOOGLETEST)/googlemock/src/gmock-all.cc \
           $(GOOGLETEST)/googlemock/src/gmock_main.cc
OBJECTS := $(SOURCES:%.cc=$(OUT)/%.o) $(DIRECTORIES:%=$(OUT)/%/unity.o)
CXX := ccache aarch64-linux-gnu-g++
CXXFLAGS := -std=c++20 -ffp-contract=off -MMD -DFMT_HEADER_ONLY -DXXH_INLINE_ALL -Iinclude -Isrc \
            -Itests -I$(GOOGLETEST)/googletest -I$(GOOGLETEST)/googlemock -idirafter /usr/include

# Discarding unused functions removes base's reference to utf8proc, which the tests do not call.
$(OUT)/src/base/unity.o: CXXFLAGS += -ffunction-sections

$(OUT)/backends_test: $(OBJECTS)
	@$(CXX) -static -Wl,--gc-sections $^ -o $@

$(OUT)/$(KERNELS)/%.o: CXXFLAGS += -O2 -march=armv8-a+crypto

$(OUT)/%.o: %.cc
	@mkdir -p $(@D)
	@$(CXX) $(CXXFLAGS) -c $< -o $@

$(OUT)/%/unity.o: %
	@mkdir -p $(@D)
	@printf '#include "$(CURDIR)/%s"\n' $</*.cc > $(@:.o=.cc)
	@$(CXX) $(CXXFLAGS) -w -c $(@:.o=.cc) -o $@

-include $(OBJECTS:.o=.d)
