"""The three methods as a competent user of scikit-learn, imbalanced-learn and Keras writes them.

They read their settings from omicsrepro's methods, and share none of its implementation.
"""
