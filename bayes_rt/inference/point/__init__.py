"""Point estimation by maximum likelihood or from binned RTs."""
