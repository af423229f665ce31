"""What the English models need beyond the common recipe in `experiments/recipes`.

`student_text.py` gathers the text for the teacher to label, and `edited_trees.py` adds synthetic trees.
`components.py` trains the splitter and the lemmatizer, and `bundle.py` puts a model into the package.
"""
