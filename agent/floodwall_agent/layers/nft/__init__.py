"""The two nftables layers. docs/layers.md describes the ruleset that they build."""

from .layer import NftIngressLayer, RawLayer

__all__ = ["NftIngressLayer", "RawLayer"]
