"""Long runs of the checks of which the tests run a slice."""
