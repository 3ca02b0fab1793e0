# Everything is built under $(BUILD), with the settings that ./configure wrote there.
# Targets: all, test, fuzz, bench, gpu-check, gpu-pack, demo, python, wheel, install, dist, clean.
# V=1 shows the commands.
VERSION := 0.3.0
BUILD := build
ifneq ($(filter-out dist clean fuzz,$(or $(MAKECMDGOALS),all)),)
  include $(BUILD)/config.mk
  include $(BUILD)/choices.mk
endif

# These and what they include are installed.
PUBLIC_HEADERS := matrix/matrix.h matrix/exception.h matrix/log.h matrix/io/table.h \
  cudamatrix/device.h cudamatrix/kernels.h nnet/component-impl.h nnet/config-line.h \
  nnet/model-weights.h nnet/prepared-model.h $(if $(HAVE_AUDIO),matrix/features/features.h \
  speech/recognizer.h speech/aligner.h)

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.PHONY: all test fuzz bench gpu-check gpu-pack demo python wheel install dist clean
all:

sources = $(sort $(shell find $(wildcard $(1)) /dev/null -name '*.cc' -o -name '*.cu'))
# Starts a recipe line: makes the target's folder, and prints one short line.
announce = $(if $(V),,@echo '  $(1)' $(2);) mkdir -p $(@D);
link = $(call announce,LINK,$@) $(CXX) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(1) $(LDLIBS) -o $@

# ---- What belongs where ----

ALL_SOURCES := $(call sources,matrix cudamatrix nnet speech bindings bin tests)
under = $(filter $(addsuffix /%,$(1)),$(ALL_SOURCES))

# A part needs a further library, so its tools are in a program of their own, nnetkit-PROGRAM.
PARTS := AUDIO MPI ONNX
AUDIO_PROGRAM := audio
AUDIO_TOOLS := make-feats recognize align fine-tune extract-ivectors
AUDIO_FOLDERS := matrix/features speech
MPI_PROGRAM := train-mpi
MPI_TOOLS := train-mpi
MPI_FOLDERS := nnet/mpi
ONNX_PROGRAM := export-onnx
ONNX_TOOLS := export-onnx
ONNX_FOLDERS := nnet/onnx
FOUND_PARTS := $(foreach p,$(PARTS),$(if $(HAVE_$(p)),$(p)))
part_tools = $(wildcard bin/nnetkit-$($(1)_PROGRAM).cc bin/$($(1)_PROGRAM)/*.cc) $($(1)_TOOLS:%=bin/nnet-%.cc)
part_code = $(call under,$($(1)_FOLDERS))
part_tests = $(call under,$($(1)_FOLDERS:%=tests/%))
part_sources = $(call part_tools,$(1)) $(call part_code,$(1)) $(call part_tests,$(1))
PART_SOURCES := $(foreach p,$(PARTS),$(call part_sources,$(p)))

NO_CUDA := cudamatrix/cuda/absent.cc
CUDA_SOURCES := $(filter-out $(NO_CUDA),$(call under,cudamatrix/cuda))
UNUSED_BACK_END := $(if $(HAVE_CUDA),$(NO_CUDA),$(CUDA_SOURCES) $(call under,tests/stand-in))
SOURCES := $(filter-out $(PART_SOURCES) $(UNUSED_BACK_END),$(ALL_SOURCES))

LIBRARY_SOURCES := $(filter matrix/% cudamatrix/% nnet/%,$(SOURCES))
LIBRARY_AUDIO_SOURCES := $(if $(HAVE_AUDIO),$(call part_code,AUDIO))
TOOL_SOURCES := $(filter bin/nnet-%,$(SOURCES))
PLUMBING_SOURCES := $(filter-out bin/nnet%,$(filter bin/%,$(SOURCES)))
OWN_BLAS_SOURCE := bindings/c/own-blas.cc
C_SOURCES := $(filter-out $(OWN_BLAS_SOURCE),$(call under,bindings/c))
BENCH_SOURCES := $(call under,tests/bench)
TEST_SOURCES := $(filter tests/main.cc %-test.cc,$(SOURCES)) \
  $(foreach p,$(FOUND_PARTS),$(call part_tests,$(p))) \
  $(foreach p,$(filter MPI ONNX,$(FOUND_PARTS)),$(call part_code,$(p)))
TEST_PROGRAMS := tests/main.cc %-test.cc tests/bench/% tests/fuzz/% tests/examples/% tests/stand-in/%
TEST_SUPPORT_SOURCES := $(filter-out $(TEST_PROGRAMS) $(PART_SOURCES),$(call under,tests))

# Each file is compiled by itself, unless ./configure --batches was given. Most of a file's time goes
# to its headers, so a clean build is quicker if a folder's tools, its tests and its other files are
# each compiled as one batch. The files of a batch must not share a private name.
UNBATCHED := $(if $(USE_BATCHES),,%) %.cu cudamatrix/cpu/% cudamatrix/cuda/% \
  nnet/components/base/component.cc bin/nnetkit.cc $(foreach p,$(PARTS),$(call part_tools,$(p))) \
  $(OWN_BLAS_SOURCE) tests/main.cc tests/bench/peak.cc tests/cudamatrix/emulator.cc \
  tests/scratch.cc tests/examples/% tests/stand-in/kernels.cc
kind_of = $(if $(filter bin/nnet-%,$(1)),tools,$(if $(filter %-test.cc,$(1)),tests,rest))
unit_of = $(if $(filter $(UNBATCHED),$(1)),$(1),$(dir $(1))$(call kind_of,$(1)).batch)
objects = $(sort $(foreach s,$(1),$(BUILD)/obj/$(call unit_of,$(s)).o))

LIBRARY := $(BUILD)/lib/libnnetkit.a
# The library without audio, for the programs that must not take it in for the sake of a template.
CORE := $(BUILD)/obj/core.a
# In a folder of its own, so that it replaces Vosk's only for a program that is pointed there.
VOSK_FOLDER := libexec/nnetkit-vosk
VOSK_LIBRARY := $(if $(HAVE_AUDIO),$(BUILD)/$(VOSK_FOLDER)/libvosk.so)
# The C interface has the features in it, so it needs their libraries.
SONAME := libnnetkit.so.0
SHARED_LIBRARY := $(BUILD)/lib/libnnetkit.so.$(VERSION)
SHARED_LINKS := $(if $(HAVE_AUDIO),$(BUILD)/lib/$(SONAME) $(BUILD)/lib/libnnetkit.so)
PLUMBING := $(BUILD)/obj/plumbing.a
TEST_SUPPORT := $(BUILD)/obj/test-support.a
PART_PROGRAMS := $(foreach p,$(FOUND_PARTS),nnetkit-$($(p)_PROGRAM))
PROGRAMS := $(addprefix $(BUILD)/bin/,nnetkit $(PART_PROGRAMS))
TOOL_LINKS := $(TOOL_SOURCES:%.cc=$(BUILD)/%) $(addprefix $(BUILD)/bin/nnet-,compute-batch latgen-faster-parallel)
PART_LINKS := $(foreach p,$(FOUND_PARTS),$($(p)_TOOLS:%=$(BUILD)/bin/nnet-%))

include bin/kaldi/names.mk
KALDI_LINKS := $(KALDI_NAMES:%=$(BUILD)/libexec/nnetkit/%)

all: $(LIBRARY) $(PROGRAMS) $(TOOL_LINKS) $(PART_LINKS) $(KALDI_LINKS) $(SHARED_LINKS) $(VOSK_LIBRARY) \
  $(BUILD)/compile_commands.json

# ---- Compiling and linking ----

$(BUILD)/config.mk $(BUILD)/choices.mk:
	$(error Run ./configure first)

$(call objects,$(filter-out $(BENCH_SOURCES),$(call under,tests))): CXXFLAGS += -O0
$(call objects,$(addprefix tests/cudamatrix/,emulator.cc trial.cc)): CXXFLAGS += -O1
$(BUILD)/obj/tests/%: CXXFLAGS += $(CATCH_CFLAGS)
$(BUILD)/obj/cudamatrix/cuda/%: CXXFLAGS += $(CUDA_CFLAGS)
# Kaldi's bytes need each product rounded, and on Arm64 the compiler would fuse it with a sum.
$(call objects,matrix/io/compressed.cc): CXXFLAGS += -ffp-contract=off
$(call objects,bin/command-line.cc bindings/c/boundary.cc): CXXFLAGS += -DNNETKIT_VERSION='"$(VERSION)"'
$(call objects,bin/command-line.cc bindings/c/boundary.cc): Makefile

# Highway includes our headers from its own, which makes them system headers that -MMD leaves out.
DEPEND := -MMD
$(BUILD)/obj/cudamatrix/cpu/%: DEPEND := -MD

$(BUILD)/obj/%.cc.o: %.cc $(BUILD)/config.mk
	$(call announce,CXX ,$<) $(CXX) -I. $(CXXFLAGS) $(DEPEND) -MP -c $< -o $@

# GCC takes an included file for a header, and warns of its private types.
BATCH_FLAGS := -Wno-subobject-linkage -Wno-unknown-warning-option
BATCHED := $(filter-out $(UNBATCHED),$(ALL_SOURCES))
BATCHES := $(patsubst %.o,%.cc,$(call objects,$(BATCHED)))
$(foreach s,$(BATCHED),$(eval $(BUILD)/obj/$(call unit_of,$(s)).cc: MEMBERS += $(s)))
.PHONY: always
$(BATCHES): always
	@mkdir -p $(@D) && printf '#include "%s"\n' $(MEMBERS) >$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(BATCHES:.cc=.o): $(BUILD)/obj/%.batch.o: $(BUILD)/obj/%.batch.cc $(BUILD)/config.mk
	$(call announce,CXX ,$*) $(CXX) -I. $(CXXFLAGS) $(BATCH_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.cu.o: %.cu $(BUILD)/config.mk
	$(call announce,NVCC,$<) $(NVCC) -I. $(NVCCFLAGS) -MMD -MP -MF $(@:.o=.d) -c $< -o $@

$(LIBRARY) $(CORE) $(PLUMBING) $(TEST_SUPPORT): $(BUILD)/choices.mk
$(CORE): $(call objects,$(LIBRARY_SOURCES))
$(LIBRARY): $(call objects,$(LIBRARY_SOURCES)) $(call objects,$(LIBRARY_AUDIO_SOURCES))
$(PLUMBING): $(call objects,$(PLUMBING_SOURCES))
$(TEST_SUPPORT): $(call objects,$(TEST_SUPPORT_SOURCES))
$(LIBRARY) $(CORE) $(PLUMBING) $(TEST_SUPPORT):
	$(call announce,AR  ,$@) rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

$(BUILD)/bin/nnetkit: $(call objects,bin/nnetkit.cc $(TOOL_SOURCES)) $(PLUMBING) $(CORE)
	$(call link)

# We set OpenBLAS to one thread. A copy of our own leaves that of the host program, or NumPy, alone.
OWN_BLAS = $(wildcard $(shell $(CXX) -print-file-name=libopenblas.a))
SHARED_LDFLAGS = -shared -Wl,-soname,$(1),--version-script,$(filter %.map,$^),--as-needed,-z,nodelete \
  $(if $(OWN_BLAS),$(OWN_BLAS) $(call objects,$(OWN_BLAS_SOURCE)) -l:libgfortran.so.5) $(AUDIO_LIBS)

$(SHARED_LIBRARY): $(call objects,$(C_SOURCES)) $(LIBRARY) \
  bindings/c/exports.map | $(call objects,$(OWN_BLAS_SOURCE))
	$(call link,$(call SHARED_LDFLAGS,$(SONAME)))

$(call objects,$(call under,bindings/vosk)): CXXFLAGS += $(AUDIO_CFLAGS)
$(BUILD)/$(VOSK_FOLDER)/libvosk.so: $(call objects,$(call under,bindings/vosk)) $(LIBRARY) \
  bindings/vosk/exports.map | $(call objects,$(OWN_BLAS_SOURCE))
	$(call link,$(call SHARED_LDFLAGS,libvosk.so))

$(SHARED_LINKS): | $(SHARED_LIBRARY)
	@ln -sf $(notdir $(SHARED_LIBRARY)) $@

define part_rules
$(call objects,$(call part_sources,$(1))): CXXFLAGS += $($(1)_CFLAGS)
$(BUILD)/bin/nnetkit-$($(1)_PROGRAM): $(call objects,$(call part_tools,$(1)) $(call part_code,$(1))) \
  $(PLUMBING) $(CORE)
	$$(call link,$($(1)_LIBS))
$($(1)_TOOLS:%=$(BUILD)/bin/nnet-%): $(BUILD)/bin/nnetkit-$($(1)_PROGRAM)
	@ln -sf $$(<F) $$@
endef
$(foreach p,$(FOUND_PARTS),$(eval $(call part_rules,$(p))))

$(TOOL_LINKS): | $(BUILD)/bin/nnetkit
	@ln -sf nnetkit $@

$(KALDI_LINKS): | $(BUILD)/bin/nnetkit
	@mkdir -p $(@D) && ln -sf ../../bin/nnetkit $@

# For editors and other tools that parse the sources: one command that suits every file.
ANY_FILE_FLAGS = -I. $(CXXFLAGS) $(foreach p,CATCH CUDA $(FOUND_PARTS),$($(p)_CFLAGS))
PARSED_SOURCES := $(filter %.cc,$(SOURCES) $(foreach p,$(FOUND_PARTS),$(call part_sources,$(p))))
compile_command = {"directory": "$(CURDIR)", "file": "$(1)", \
  "command": "$(CXX) $(ANY_FILE_FLAGS) -DNNETKIT_VERSION='\"\"' -c $(1)"}
COMMA := ,
$(BUILD)/compile_commands.json: $(BUILD)/config.mk Makefile $(sort $(dir $(PARSED_SOURCES)))
	$(file >$@,[$(subst } {,}$(COMMA) {,$(foreach s,$(PARSED_SOURCES),$(call compile_command,$(s))))])

-include $(patsubst %.o,%.d,$(call objects,$(ALL_SOURCES)))

# ---- Running ----

$(BUILD)/tests/unit: $(call objects,$(TEST_SOURCES)) $(TEST_SUPPORT) $(PLUMBING) $(LIBRARY)
	$(call link,$(CATCH_LIBS) $(foreach p,$(FOUND_PARTS),$($(p)_LIBS)))

BENCH_OBJECTS := $(call objects,$(BENCH_SOURCES) tests/scratch.cc \
  tests/nnet/networks.cc tests/nnet/component-runner.cc)
$(BUILD)/tests/bench: $(BENCH_OBJECTS) $(PLUMBING) $(CORE)
	$(call link)

# The same programs on a test double of the CUDA runtime and cuBLAS, in a tree like $(BUILD)'s.
STAND_IN := $(BUILD)/stand-in
STAND_IN_OBJECTS := $(call objects,$(filter %.cc,$(CUDA_SOURCES)) $(call sources,tests/stand-in) \
  tests/cudamatrix/emulator.cc)
STAND_IN_LDFLAGS := -Wl,--wrap=dlopen,--export-dynamic-symbol='cu*'
$(BUILD)/obj/tests/stand-in/%: CXXFLAGS += $(CUDA_CFLAGS)

.PHONY: stand-in
stand-in: all $(STAND_IN)/bin/nnetkit
	@cp -Pf $(TOOL_LINKS) $(PART_LINKS) $(STAND_IN)/bin
	@for program in $(PART_PROGRAMS); do ln -sf ../../bin/$$program $(STAND_IN)/bin; done

$(STAND_IN)/bin/nnetkit: $(call objects,bin/nnetkit.cc $(TOOL_SOURCES))
$(STAND_IN)/tests/unit: $(call objects,$(TEST_SOURCES) $(LIBRARY_AUDIO_SOURCES)) $(TEST_SUPPORT)
$(STAND_IN)/tests/bench: $(BENCH_OBJECTS)
$(addprefix $(STAND_IN)/,bin/nnetkit tests/unit tests/bench): $(STAND_IN_OBJECTS) $(PLUMBING) $(CORE)
	$(call link,$(PLUMBING) $(CORE) $(STAND_IN_LDFLAGS) $(if $(filter %/unit,$@), \
	  $(CATCH_LIBS) $(foreach p,$(FOUND_PARTS),$($(p)_LIBS))))

test: all $(if $(HAVE_CATCH),$(BUILD)/tests/unit) $(if $(HAVE_AUDIO),python) \
  $(if $(HAVE_CUDA),stand-in)
	$(if $(HAVE_CATCH),,$(error The tests need Catch2: run ./configure --install-deps))
	@CXX='$(CXX)' tests/run.sh $(BUILD)

# Fuzzing has a build of its own, in $(BUILD)/fuzz. tests/fuzz/sandbox.cc has the wrappers.
FUZZ_CXX := clang++-19
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= archive audio checkpoint config descriptor example fst model specifier speech \
  transition-model xconfig
FUZZ_LDFLAGS := -fsanitize=fuzzer \
  -Wl,--wrap=open,--wrap=posix_spawn,--wrap=mmap,--wrap=realloc,--wrap=_Znwm

$(BUILD)/tests/fuzz: $(call objects,$(filter tests/fuzz/%,$(SOURCES))) $(LIBRARY)
	$(call link,$(FUZZ_LDFLAGS) $(AUDIO_LIBS))

fuzz:
	@./configure --build-dir=$(BUILD)/fuzz --batches --use-cuda=no CXX='$(FUZZ_CXX)' CXXFLAGS=-O1 LDFLAGS= \
	  --sanitize=fuzzer-no-link,address,undefined >/dev/null
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz $(BUILD)/fuzz/tests/fuzz
	@tests/fuzz/run.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench: all $(BUILD)/tests/bench
	@PATH="$(abspath $(BUILD))/bin:$$PATH" $(BUILD)/tests/bench $(ARGS)

GPU_PROGRAMS := $(BUILD)/tests/unit $(BUILD)/tests/bench

gpu-check: all $(GPU_PROGRAMS)
	@tests/bench/gpu-check.sh --build=$(BUILD) $(STAGES)

.PHONY: gpu-counts
gpu-counts: stand-in $(STAND_IN)/tests/bench
	@tests/bench/gpu-counts.sh $(BUILD)

# For a machine that has a GPU and cuBLAS, but perhaps none of the other libraries.
gpu-pack: all $(GPU_PROGRAMS)
	@tests/bench/gpu-pack.sh $(BUILD)

demo: all
	@PATH="$(abspath $(BUILD))/bin:$$PATH" egs/demo/run.sh

clean:
	rm -rf $(addprefix $(BUILD)/,obj lib libexec bin tests python wheel)

# ---- Shipping ----

ROOT = $(DESTDIR)$(PREFIX)
INSTALLED_HEADERS = $(sort $(filter %.h,$(shell $(CXX) -I. $(CXXFLAGS) -MM -x c++ $(PUBLIC_HEADERS))))
LINK_FLAGS = $(strip $(LDFLAGS) $(AUDIO_LIBS) $(LDLIBS))

define PKG_CONFIG_FILE
prefix=$${pcfiledir}/../..

Name: nnetkit
Description: Neural networks for speech, with Kaldi's models and archives
Version: $(VERSION)
Requires: fmt
Cflags: -I$${prefix}/include -pthread
Libs: -L$${prefix}/lib -l:libnnetkit.a $(LINK_FLAGS)
endef

define C_PKG_CONFIG_FILE
prefix=$${pcfiledir}/../..

Name: nnetkit-c
Description: The C interface of nnetkit
Version: $(VERSION)
Cflags: -I$${prefix}/include
Libs: -L$${prefix}/lib -lnnetkit $(LDFLAGS)
endef

define CMAKE_CONFIG_FILE
if(NOT TARGET nnetkit::nnetkit)
  get_filename_component(_nnetkit_prefix "$${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(nnetkit::nnetkit STATIC IMPORTED)
  set_target_properties(nnetkit::nnetkit PROPERTIES
    IMPORTED_LOCATION "$${_nnetkit_prefix}/lib/libnnetkit.a"
    INTERFACE_INCLUDE_DIRECTORIES "$${_nnetkit_prefix}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_LINK_LIBRARIES "$(subst $() ,;,$(LINK_FLAGS))")
endif()
endef

define CMAKE_VERSION_FILE
set(PACKAGE_VERSION $(VERSION))
if(PACKAGE_FIND_VERSION VERSION_LESS_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
endef

# The programs' names are ours alone. A tool's name may be Kaldi's too, so it is only ever a link,
# and is left alone if it is anything but a link to one of the programs.
install: all
	$(file >$(BUILD)/lib/nnetkit.pc,$(PKG_CONFIG_FILE))
	$(file >$(BUILD)/lib/nnetkit-config.cmake,$(CMAKE_CONFIG_FILE))
	$(file >$(BUILD)/lib/nnetkit-config-version.cmake,$(CMAKE_VERSION_FILE))
	@install -D -t "$(ROOT)/bin" $(PROGRAMS)
	@install -d "$(ROOT)/libexec/nnetkit" && cp -Pf $(KALDI_LINKS) "$(ROOT)/libexec/nnetkit"
	@install -D -m 644 -t "$(ROOT)/lib" $(LIBRARY)
	@install -D -m 644 -t "$(ROOT)/lib/pkgconfig" $(BUILD)/lib/nnetkit.pc
	@install -D -m 644 -t "$(ROOT)/lib/cmake/nnetkit" $(BUILD)/lib/nnetkit-config*.cmake
ifdef HAVE_AUDIO
	$(file >$(BUILD)/lib/nnetkit-c.pc,$(C_PKG_CONFIG_FILE))
	@install -m 644 -t "$(ROOT)/lib" $(SHARED_LIBRARY) && cp -Pf $(SHARED_LINKS) "$(ROOT)/lib"
	@install -m 644 -t "$(ROOT)/lib/pkgconfig" $(BUILD)/lib/nnetkit-c.pc
	@install -D -m 644 -t "$(ROOT)/include" bindings/c/nnetkit.h
	@install -D -m 644 -t "$(ROOT)/$(VOSK_FOLDER)" $(VOSK_LIBRARY) bindings/vosk/vosk_api.h
endif
	@set -e; for header in $(INSTALLED_HEADERS); do \
	  sed 's|^#include "|&nnetkit/|' $$header >$(BUILD)/lib/header; \
	  install -D -m 644 $(BUILD)/lib/header "$(ROOT)/include/nnetkit/$$header"; \
	done
	@set -e; for link in $(TOOL_LINKS) $(PART_LINKS); do \
	  name=$${link##*/}; path="$(ROOT)/bin/$$name"; \
	  if [ ! -e "$$path" ] && [ ! -L "$$path" ] || readlink "$$path" | grep -Eqx 'nnetkit(-[a-z-]+)?'; \
	  then cp -Pf --remove-destination $$link "$$path"; \
	  else echo "$$path is another package's; run ours as \"nnetkit $${name#nnet-}\""; \
	  fi; \
	done
	@echo "Installed nnetkit $(VERSION) in $(ROOT)"

# The Python package, ready to import from $(BUILD)/python. A wheel can hold no links, so Kaldi's
# names are scripts there. nnet-train-mpi stays out, since it belongs with its machine's MPI.
PACKAGE := $(BUILD)/python/nnetkit
PACKAGE_PROGRAMS := $(filter-out %-mpi,$(PROGRAMS))

python: $(if $(HAVE_AUDIO),$(SHARED_LIBRARY) $(VOSK_LIBRARY) $(PACKAGE_PROGRAMS))
	$(if $(HAVE_AUDIO),,$(error The Python package needs libsndfile1-dev, libkissfft-dev and nlohmann-json3-dev))
	@rm -rf $(PACKAGE) && mkdir -p $(PACKAGE)/bin $(PACKAGE)/libexec/nnetkit
	@cp bindings/python/nnetkit/*.py bindings/python/nnetkit/py.typed $(PACKAGE)
	@cp $(SHARED_LIBRARY) $(PACKAGE)/$(SONAME) && cp $(PACKAGE_PROGRAMS) $(PACKAGE)/bin
	@install -D -m 644 -t $(PACKAGE)/$(VOSK_FOLDER) $(VOSK_LIBRARY) bindings/vosk/vosk_api.h
	@for name in $(notdir $(KALDI_LINKS)); do \
	  install bindings/python/kaldi-name.sh $(PACKAGE)/libexec/nnetkit/$$name; \
	done

# PYTHON needs pip and auditwheel, which needs patchelf.
PYTHON ?= python3
wheel: python
	@rm -rf $(BUILD)/wheel
	NNETKIT_BUILD=$(BUILD) $(PYTHON) -m pip wheel -q --no-deps -w $(BUILD)/wheel/plain .
	$(PYTHON) -m auditwheel repair --strip -w $(BUILD)/wheel $(BUILD)/wheel/plain/*.whl

# In a clone, the files that git tracks; in an unpacked release, all but the build.
dist:
	@mkdir -p $(BUILD)
	@if [ -e .git ]; then git ls-files -z; \
	else find . \( -path ./build -o -path ./$(BUILD) \) -prune -o ! -type d -printf '%P\0'; \
	fi >$(BUILD)/dist-files
	@tar --null -T $(BUILD)/dist-files --owner=0 --group=0 --transform 's|^|nnetkit-$(VERSION)/|S' \
	  -czf $(BUILD)/nnetkit-$(VERSION).tar.gz
	@echo "Wrote $(BUILD)/nnetkit-$(VERSION).tar.gz"

# ---- Linting ----

# A batch hides an include that one of its files lacks, so each is parsed by itself too.
INCLUDE_CHECKS := $(addprefix check-includes/,$(filter-out $(UNBATCHED),$(PARSED_SOURCES)))
.PHONY: check-includes $(INCLUDE_CHECKS)
check-includes: $(INCLUDE_CHECKS)
$(INCLUDE_CHECKS): check-includes/%: %
	@$(CXX) $(ANY_FILE_FLAGS) -DNNETKIT_VERSION='""' -fsyntax-only $<

TIDY_SOURCES := $(PARSED_SOURCES) $(NO_CUDA)
TIDY_TARGETS := $(addprefix tidy/,$(sort $(filter $(UNBATCHED),$(TIDY_SOURCES)) \
  $(filter $(BATCHES),$(patsubst %.o,%.cc,$(call objects,$(TIDY_SOURCES))))))
.PHONY: tidy $(TIDY_TARGETS)
tidy: $(TIDY_TARGETS)

# The examples include headers as they are installed.
$(BUILD)/include/nnetkit:
	@mkdir -p $@ && ln -s $(abspath matrix cudamatrix nnet speech) $@

# For all targets but one, Highway includes a kernel's file as if it were a system header.
tidy/cudamatrix/cpu/%: TIDY_FLAGS := --system-headers

$(TIDY_TARGETS): tidy/%: % | $(BUILD)/include/nnetkit
	@clang-tidy-22 --quiet --config-file=.clang-tidy $(TIDY_FLAGS) $* -- $(ANY_FILE_FLAGS) \
	  -I$(BUILD)/include -DNNETKIT_VERSION='""' -fno-caret-diagnostics -Wno-deprecated-declarations
