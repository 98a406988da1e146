# Each target makes its own virtual environment, and keeps it until pyproject.toml changes.
PYTHON ?= python3
SHARED ?= ../shared
ZOO ?= build/zoo
DEVICE ?= GPU:0

.PHONY: demo test test-gpu lint bench conformance clean
.PRECIOUS: .venv-%/pyproject.toml

demo: .venv-demo/pyproject.toml
	@.venv-demo/bin/python examples/digits/demo.py

test: .venv-test/pyproject.toml
	OPENBLAS_NUM_THREADS=1 .venv-test/bin/python -m pytest -q -n 2 --dist loadgroup $(ARGS)

# Needs an NVIDIA GPU, and the zoo of `bench`. DEVICE=XLA_CPU:0 runs the same on the CPU.
test-gpu: .venv-test-gpu/pyproject.toml $(ZOO)/built
	TENSORKILN_TEST_DEVICE=$(DEVICE) .venv-test-gpu/bin/python -m pytest -q tests/devices/test_pjrt.py $(ARGS)
	.venv-test-gpu/bin/python tools/bench_devices.py $(ZOO) --device $(DEVICE)

lint: .venv-lint/pyproject.toml
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy
	.venv-lint/bin/lint-imports

# These two need the benchmarks and the conformance suites in $(SHARED), which are no part of this repository.
bench: export CI = true
bench: export NO_GCE_CHECK = true
bench: $(SHARED)/bench/race.py $(ZOO)/built
	.venv-bench/bin/python $(SHARED)/bench/race.py $(ZOO) $(ARGS)

conformance: $(SHARED)/conformance/check.py .venv-demo/pyproject.toml
	.venv-demo/bin/python $< $(SHARED)/conformance/models $(SHARED)/conformance/reports
	.venv-demo/bin/python $< $(SHARED)/conformance/ops --every 6 --need 98
	@# 22 of 23 must pass: exported_from_jax_conv needs XlaCallModule, and is refused.
	.venv-demo/bin/python $< $(SHARED)/conformance/hard --need 95
	.venv-demo/bin/python $< $(SHARED)/conformance/hard --need 95 --symbolic

$(ZOO)/built: $(SHARED)/bench/zoo.py | .venv-bench/pyproject.toml
	.venv-bench/bin/python $< $(ZOO)
	@touch $@

# The copy of pyproject.toml marks a finished installation. Every environment but the demo's is named after its extra.
.venv-%/pyproject.toml: pyproject.toml
	@cmp -s $< $@ || { \
	    echo "Installing into $(@D)"; \
	    $(PYTHON) -m venv --clear $(@D) && \
	    $(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".$(if $(filter demo,$*),,[$*])"; \
	}
	@cp $< $@

clean:
	rm -rf .venv-demo .venv-test .venv-test-gpu .venv-lint .venv-bench build dist
