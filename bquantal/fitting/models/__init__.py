"""Parametric curves beyond the links: any JAX function with named parameters."""

from bquantal.fitting.models.model import Model, ModelCurve, ModelLike, as_model
from bquantal.fitting.models.result import ModelFit, fit_model
from bquantal.fitting.models.shatter_gap import ShatterGap

__all__ = ["Model", "ModelCurve", "ModelFit", "ModelLike", "ShatterGap", "as_model", "fit_model"]
