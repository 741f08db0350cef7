# GNU General Public License v3.0+ (see COPYING)
"""The Jetson itself: which module it is, its power mode, its clocks and its sensors.
Nothing here knows of models, engines or the store.
"""
