"""The UALink switch: routers, two crossbars, and a TL and a DL on every port."""
