# Makes cbt print counts as decimal numbers: cbt read words format-file=counts.yaml
# For a table written with --count-type int64, change the type to int64.
families:
  cf:
    columns:
      count:
        encoding: BigEndian
        type: int32
