title: "Table 2. Speed-accuracy trade-off with different backbone networks"
model: sc-59
recipe: paper
columns: [fps, ap, ap50, ap75, ap_small, ap_medium, ap_large]
# 416 px is 0.684 times the recipe's 608, so a reduced `size` keeps the ratio.
rows:
  - name: SC-32 at 416
    set: {model: sc-32, size: {times: 0.684}}
    paper: {fps: 67.0, ap: 27.6, ap50: 46.3, ap75: 29.4, ap_small: 8.7, ap_medium: 31.5, ap_large: 41.0}
  - name: SC-32 at 608
    set: {model: sc-32}
    paper: {fps: 65.8, ap: 29.3, ap50: 48.0, ap75: 33.3, ap_small: 10.3, ap_medium: 32.5, ap_large: 42.8}
  - name: SC-47 at 416
    set: {model: sc-47, size: {times: 0.684}}
    paper: {fps: 60.5, ap: 32.6, ap50: 50.5, ap75: 34.9, ap_small: 15.4, ap_medium: 36.9, ap_large: 46.4}
  - name: SC-47 at 608
    set: {model: sc-47}
    paper: {fps: 54.7, ap: 34.7, ap50: 52.8, ap75: 37.4, ap_small: 16.9, ap_medium: 39.3, ap_large: 48.4}
  - name: SC-59 at 416
    set: {model: sc-59, size: {times: 0.684}}
    paper: {fps: 51.0, ap: 37.1, ap50: 55.0, ap75: 40.3, ap_small: 18.5, ap_medium: 40.9, ap_large: 48.9}
  - name: SC-59 at 608
    set: {model: sc-59}
    paper: {fps: 40.0, ap: 38.8, ap50: 56.7, ap75: 42.5, ap_small: 19.6, ap_medium: 42.7, ap_large: 51.0}
