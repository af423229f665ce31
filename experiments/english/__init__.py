"""The scripts that build the English models in the package.

`en-fast` is a student: it learns from text that a larger teacher model has parsed.
`student_text.py` gathers that text, `edited_trees.py` adds synthetic trees, and `vectors.py` writes
the student's first word vectors. `components.py` trains the splitter and the lemmatizer, and `bundle.py`
puts a trained model into the package.
"""
