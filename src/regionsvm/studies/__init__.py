"""The second paper's side studies. Each computes its figures and writes its own files."""
