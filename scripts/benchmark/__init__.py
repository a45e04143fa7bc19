"""Times wordcount-bigtable against its peers. Run it through `scripts/bench`."""
