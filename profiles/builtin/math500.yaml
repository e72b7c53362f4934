description: Competition maths problems (MATH-500, from the Hub)
sources:
  - dataset: HuggingFaceH4/MATH-500
    path: test.jsonl
