"""Baselines of our own. RecBole's are in `recbole_ext.recbole`."""
