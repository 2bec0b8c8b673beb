.PHONY: quick test lint newuser api pin fuzz bench tools

# Run the root module's tests that need no real server, without -race. They often wait, so six packages run at once.
quick:
	@go test -short -p 6 ./...

# Install what the tests need, then run every module's tests with -race.
test:
	@bash scripts/install-tools.sh test
	@bash scripts/test.sh

# Check formatting, lint Go and shell, check the API, and compile for macOS and Windows.
lint:
	@bash scripts/install-tools.sh lint
	@bash scripts/lint.sh

# Follow the README from an empty module, against a trial release of this tree.
newuser:
	@bash scripts/newuser.sh

# List today's API in api/, and compare it with the release.
api:
	@bash scripts/install-tools.sh lint
	@bash scripts/api.sh record

# Have the nested modules require the root as it is in the last commit.
pin:
	@bash scripts/pin.sh

# Run every fuzz target in turn: make fuzz RUN='INI|Config' FLAGS='-fuzztime 2m'
fuzz:
	@bash scripts/fuzz.sh '$(value RUN)' $(FLAGS)

# Install the peers and measure inhaul beside them: make bench FLAGS='-quick -run cold'
bench:
	@bash scripts/install-tools.sh bench
	@go run ./internal/testing/bench $(FLAGS)

# Only install.
tools:
	@bash scripts/install-tools.sh test lint
