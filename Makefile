# Every target installs what it lacks: Debian packages with apt, and Python packages under build/.

PYTHON ?= python3
JOBS ?= $(shell nproc)
# Options for the benchmarks, such as ARGS="--quick --models resnet50".
ARGS ?=
SOAK_SECONDS ?= 600
FUZZ_SECONDS ?= 600
PREFIX ?= /usr/local

# One build directory serves the C++ tests, the command and the Python module.
BUILD := build/dev
VENV := build/venv
BASELINES := build/peers
RAY := build/ray
# A minimal Debian root with only Python, for testing the wheel.
BARE_ROOT := build/bare-root/.ready
# Each framework whose files we read has its own environment, as their dependencies conflict.
FRAMEWORK_GROUPS := mxnet opencv tensorflow
FRAMEWORKS := $(FRAMEWORK_GROUPS:%=build/frameworks/%/.ready)
USE_BUILD := PATH="$(CURDIR)/$(BUILD)/bin:$$PATH" PYTHONPATH="$(CURDIR)/$(BUILD)/python"
USE_NVRTC = LD_LIBRARY_PATH="$(wildcard $(CURDIR)/$(VENV)/lib/*/site-packages/nvidia/cu13/lib)"
CONFIGURE := cmake --log-level=WARNING --preset
CXX_DIRECTORIES := benchmarks examples include python src tests
CXX_FILES = $(shell find $(CXX_DIRECTORIES) -name '*.cc' -o -name '*.h')
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

# The wheel is built in another directory. It hits the main build's ccache entries only with relative
# paths and the same compiler name.
export CCACHE_BASEDIR := $(CURDIR)
ifeq ($(origin CXX),default)
export CXX := c++
endif

# Transparent huge pages for malloc make the compiler and clang-tidy faster.
build binaries tidy: export GLIBC_TUNABLES := glibc.malloc.hugetlb=1

# Ninja and clang-tidy use every core themselves.
.NOTPARALLEL:
.PHONY: $(shell awk -F : '/^[a-z-]+:/ { print $$1 }' Makefile)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-18s %s\n", $$1, $$2 }' Makefile

demo: binaries $(VENV)/.demo ## Compile a trained ResNet-50 and classify a photo
	$(USE_BUILD) $(VENV)/bin/python -m examples.demo build/demo

build: $(BUILD)/build.ninja ## Build the command, the Python module and the C++ tests
	ninja -C $(BUILD) -j $(JOBS)

binaries: $(BUILD)/build.ninja
	ninja -C $(BUILD) -j $(JOBS) catamount catamount_python

test: packages-test build $(VENV)/.test ## Run the C++ and Python tests
	$(USE_NVRTC) ctest --test-dir $(BUILD) --output-on-failure -j $(JOBS)
	$(USE_BUILD) $(VENV)/bin/pytest -q

install: binaries ## Install the command, the C++ libraries and their CMake package under PREFIX
	cmake --install $(BUILD) --prefix $(PREFIX)

# The wheel is built from the sdist, which verifies that the sdist is complete.
wheel: $(VENV)/.wheel ## Write an sdist and a self-contained wheel into dist/
	rm -rf dist build/packages && mkdir -p dist build/packages
	TMPDIR="$(CURDIR)/build/packages" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(VENV)/bin/python -m build \
	    --no-isolation --outdir build/packages -Ccmake.define.CATAMOUNT_WERROR=ON
	mv build/packages/*.tar.gz dist
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" python scripts/bundle_wheel.py build/packages/*.whl dist

bench: binaries $(BASELINES)/.peers ## Time the model set against ONNX Runtime, OpenVINO, MNN and ncnn
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.speed $(ARGS)

bench-sizes: binaries $(BASELINES)/.peers ## The same from tiny images to 1080p, or for any ONNX files
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.sizes $(ARGS)

bench-accuracy: binaries $(BASELINES)/.peers ## Compare the accuracy of half and int8 with the baselines'
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.accuracy $(ARGS)

bench-startup: binaries $(BASELINES)/.peers ## Compare compile time, load time and peak memory
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.startup $(ARGS)

bench-formats: binaries $(BASELINES)/.peers $(FRAMEWORKS) ## Time ResNet-50 from each format, and MXNet's int8
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.formats $(ARGS)
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.mxnet_int8

bench-groups: binaries $(BASELINES)/.peers ## Measure throughput over core groups and processes
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.groups $(ARGS)

bench-serve: binaries $(BASELINES)/.peers ## Time the server beside FastAPI, from a JPEG to its top five
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.serving $(ARGS)

bench-serve-memory: binaries $(VENV)/.test ## Report the memory of a server that is limited to 1 GiB, under large requests
	$(USE_BUILD) $(VENV)/bin/python -m benchmarks.serving_memory $(ARGS)

bench-steadiness: binaries $(BASELINES)/.peers ## Time consecutive models, denormal weights and large inputs
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.steadiness $(ARGS)

bench-scaling: binaries $(BASELINES)/.peers ## Show how time and memory grow with nodes, weights and pixels
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.scaling $(ARGS)

sweep: binaries $(BASELINES)/.peers build/frameworks/tensorflow/.ready ## Compare networks of every family with their frameworks
	$(USE_BUILD) $(BASELINES)/bin/python -m benchmarks.sweep $(ARGS)

bench-limits: binaries $(VENV)/.test ## Time the rejection of files that exceed the limits
	$(USE_BUILD):tests/python $(VENV)/bin/python -m support.hostile_files

operators-page: binaries $(VENV)/.test ## Write docs/operators.md
	cd tests/python && $(USE_BUILD) $(CURDIR)/$(VENV)/bin/python -m support.operators_page

lock: $(VENV)/.lock ## Update requirements/ after a change to pyproject.toml; ARGS=--upgrade takes new releases
	$(call lock_groups,venv,build demo lint lock test wheel)
	$(call lock_groups,peers,peers sweep)
	$(foreach group,ray $(FRAMEWORK_GROUPS),$(call lock_groups,$(group),$(group)) &&) true

format: packages-lint $(VENV)/.lint ## Format the C++ and the Python
	@clang-format-19 -i $(CXX_FILES)
	$(VENV)/bin/ruff check --quiet --select I --fix
	$(VENV)/bin/ruff format

lint: packages-lint $(VENV)/.lint ## Check format and types, and run the linters
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(MAKE) --no-print-directory tidy

# It needs the headers that the build generates.
tidy: packages-lint build
	$(PYTHON) scripts/tidy.py --jobs $(JOBS) $(BUILD) $(CXX_DIRECTORIES)

check-full: check-no-unity check-asan check-tsan check-qemu check-arm check-kernels check-packages check-models check-frameworks check-ray ## All of the slow checks:

check-no-unity: packages-build $(VENV)/.build ## - a build with one translation unit per source file
	$(CONFIGURE) no-unity
	ninja -C build/no-unity -j $(JOBS)

check-asan: packages-build ## - the C++ tests under AddressSanitizer and UBSan
	$(CONFIGURE) asan
	ninja -C build/asan -j $(JOBS) test_programs
	ctest --test-dir build/asan --output-on-failure -j $(JOBS)

check-tsan: packages-build ## - thread pools, back ends, the scheduler and the server under ThreadSanitizer
	$(CONFIGURE) tsan
	ninja -C build/tsan -j $(JOBS) cores_test backends_test runtime_test scheduler_test server_test
	ctest --test-dir build/tsan --output-on-failure --no-tests=error -R '^(cores|backends|scheduler|server)$$'
	build/tsan/tests/runtime_test --gtest_brief=1 --gtest_filter='SharingTest.*'

check-qemu: packages-emulate build ## - the back ends on a Haswell, and on a CPU without AVX
	qemu-x86_64 -cpu Haswell $(BUILD)/tests/backends_test --gtest_brief=1
	qemu-x86_64 -cpu Nehalem $(BUILD)/tests/backends_test --gtest_brief=1

check-arm: packages-build packages-emulate ## - the back ends on an emulated AArch64 CPU
	$(MAKE) --no-print-directory -f cmake/aarch64.mk -j $(JOBS)
	CATAMOUNT_RANDOM_GRAPHS=100 qemu-aarch64 -cpu neoverse-n1 build/aarch64/backends_test --gtest_brief=1

check-kernels: packages-emulate packages-test build $(VENV)/.test ## - GPU kernels under Oclgrind, PoCL and NVRTC
	scripts/check-under-oclgrind $(BUILD)/tests/backends_test
	CATAMOUNT_TEST_DEVICE=opencl CATAMOUNT_RANDOM_GRAPHS=60 $(BUILD)/tests/backends_test --gtest_brief=1 \
	    --gtest_filter='-Nvrtc.*'
	$(USE_NVRTC) CATAMOUNT_RANDOM_GRAPHS=40 $(BUILD)/tests/backends_test --gtest_filter='Nvrtc.*'

check-packages: packages-test wheel binaries $(BARE_ROOT) $(VENV)/.test ## - the wheel, the git URL and the CMake package
	$(USE_BUILD) $(VENV)/bin/pytest -q -m packages

check-models: packages-test binaries $(BASELINES)/.peers ## - the model set against ONNX Runtime and timm
	$(USE_BUILD) $(BASELINES)/bin/pytest -q -m full

check-frameworks: binaries $(BASELINES)/.peers $(FRAMEWORKS) ## - the importers against MXNet, OpenCV and TensorFlow
	$(USE_BUILD) $(BASELINES)/bin/pytest -q -m frameworks

check-ray: binaries $(RAY)/.ray ## - Ray Data and Ray Serve on two nodes, of which one is killed
	$(USE_BUILD) $(RAY)/bin/pytest -q -m ray tests/python/test_ray.py

check-races: $(BUILD)/build.ninja ## Test the server and shared models under ThreadSanitizer, quickly
	ninja -C $(BUILD) -j $(JOBS) races_test
	$(BUILD)/tests/races_test --gtest_brief=1

check-fuzz: packages-fuzz binaries $(VENV)/.test ## Fuzz each parser briefly, with a fixed seed
	ninja -C $(BUILD) -j $(JOBS) fuzzer
	rm -rf build/fuzzing-briefly
	$(call write_seeds,build/fuzzing-briefly)
	$(PYTHON) scripts/fuzz.py $(BUILD)/tests/fuzzer build/fuzzing-briefly --jobs $(JOBS) --seed 1 \
	    --runs 10000 --seconds 20

check-sweep: binaries $(BASELINES)/.sweep ## Compare a seeded sample of the sweep with PyTorch
	$(USE_BUILD) $(BASELINES)/bin/pytest -q -m sweep tests/python/test_sweep.py

fuzz: packages-fuzz packages-sanitize binaries $(VENV)/.test ## Fuzz each parser for FUZZ_SECONDS under ASan and UBSan
	$(CONFIGURE) fuzz
	ninja -C build/fuzz -j $(JOBS) fuzzer
	$(call write_seeds,build/fuzzing)
	$(PYTHON) scripts/fuzz.py build/fuzz/tests/fuzzer build/fuzzing --jobs $(JOBS) \
	    --seconds $(FUZZ_SECONDS) $(ARGS)

check-soak: $(BUILD)/build.ninja ## Overload the server for SOAK_SECONDS, ten minutes by default
	ninja -C $(BUILD) -j $(JOBS) server_test
	CATAMOUNT_SOAK_SECONDS=$(SOAK_SECONDS) $(BUILD)/tests/server_test --gtest_filter='Overload.*'

gpu-check: build ## Bundle the tests and a benchmark for a machine with an NVIDIA card
	scripts/bundle-gpu-check $(BUILD) build/gpu-check.tar.gz

clean: ## Remove all that was built, installed under build/ or exported
	test ! -e $(dir $(BARE_ROOT)) || $(AS_ROOT) rm -rf $(dir $(BARE_ROOT))
	rm -rf build dist

packages-%:
	@scripts/install-packages $*

$(BUILD)/build.ninja: | packages-build $(VENV)/.build
	$(CONFIGURE) dev

# $(call write_seeds,DIRECTORY) saves the models that the importers' tests compile as fuzz seeds.
define write_seeds
	CATAMOUNT_TEST_DATA= $(USE_BUILD):tests/python $(VENV)/bin/pytest -q -p support.fuzz_seeds \
	    -W ignore::pytest.PytestAssertRewriteWarning --fuzz-seeds $1/seeds \
	    -k '(test_onnx_ or test_caffe_ or test_mxnet_ or test_tensorflow_ or test_classify) and not _standard'
endef

# $(call lock_groups,LOCK,GROUPS) resolves dependency groups into requirements/LOCK.txt.
lock_groups = $(VENV)/bin/uv pip compile --quiet --system-certs --universal --python-version 3.11 \
    --no-annotate --custom-compile-command 'make lock' --output-file requirements/$1.txt \
    $(addprefix --group ,installer $2) $(ARGS)

# $(call install_group,ENVIRONMENT,GROUP,LOCK) installs one of pyproject.toml's dependency groups.
define install_group
	test -x $1/bin/pip || $(PYTHON) -m venv $1
	$1/bin/pip install --quiet --constraint requirements/$3.txt pip
	$1/bin/pip install --quiet --constraint requirements/$3.txt --no-compile --group $2
endef

$(BARE_ROOT): | packages-root
	$(AS_ROOT) debootstrap --variant=minbase --include=python3-venv bookworm $(@D) >/dev/null
	$(AS_ROOT) touch $@

$(VENV)/.%: pyproject.toml requirements/venv.txt | packages-build
	$(call install_group,$(VENV),$*,venv)
	touch $@

$(BASELINES)/.%: pyproject.toml requirements/peers.txt | packages-build
	$(call install_group,$(BASELINES),$*,peers)
	touch $@

$(RAY)/.ray: pyproject.toml requirements/ray.txt | packages-build
	$(call install_group,$(RAY),ray,ray)
	touch $@

build/frameworks/%/.ready: pyproject.toml requirements/%.txt | packages-build
	$(call install_group,$(@D),$*,$*)
	touch $@
