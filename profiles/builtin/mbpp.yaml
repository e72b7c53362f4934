description: Short Python programs to write (MBPP test split, from the Hub)
sources:
  - dataset: google-research-datasets/mbpp
    path: full/test-00000-of-00001.parquet
