"""The cases, by suite. Listing them builds and starts nothing."""

from benchmark.suites import clusters, counting, life, records, tables

QUICK = {
    "count": counting.list_count_cases,
    "memory": counting.list_memory_cases,
    "wide": counting.list_wide_cases,
    "write": tables.list_write_cases,
    "inputs": counting.list_inputs_cases,
    "options": counting.list_options_cases,
    "jobs": counting.list_jobs_cases,
    "records": records.list_records_cases,
    "selection": records.list_selection_cases,
}
SUITES = QUICK | {
    "life": life.list_life_cases,
    "hbase": tables.list_hbase_cases,
    "cluster": clusters.list_cluster_cases,
}
