title: "Table 3. Comparison of SCNet and the control detector"
model: sc-59
recipe: paper
columns: [ap, ap50, ap75, ap_small, ap_medium, ap_large]
rows:
  - name: control detector
    set: {model.control: true}
    paper: {ap: 34.2, ap50: 53.0, ap75: 37.4, ap_small: 18.0, ap_medium: 38.8, ap_large: 46.4}
  - name: SCNet
    paper: {ap: 38.8, ap50: 56.7, ap75: 42.5, ap_small: 19.6, ap_medium: 42.7, ap_large: 51.0}
