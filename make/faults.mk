# FAULTS_PART names a scenario, FAULTS_CASES matches cases, and FAULTS_RECORD is a file of those that have passed.
export FAULTS_PART FAULTS_CASES
export FAULTS_FILE := $(abspath $(FAULTS_RECORD))
FAULTS_SEED ?= 1

.PHONY: test-faults

test-faults: need-lab
	$(LAB_TEST) -tags e2e,matrix -timeout $(MATRIX_TIMEOUT) ./test/e2e/faults -run "TestFaultsAtEveryStep/$$FAULTS_PART" \
	  -args -cases "$$FAULTS_CASES" -record "$$FAULTS_FILE" -seed $(FAULTS_SEED)
