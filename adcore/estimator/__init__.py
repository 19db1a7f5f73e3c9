"""`adcore.Classifier`: a night's selection and fit on a frame in memory, by scikit-learn's conventions."""
