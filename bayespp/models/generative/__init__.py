"""Classifiers that model the columns within each class: qda, lda and naive Bayes."""
