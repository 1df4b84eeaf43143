"""How a model is estimated. Each method is an `Inference` on a prepared `Problem`."""
