# A LaTeX table of each model's mAP and ROC AUC, with the 95% interval of the mAP.
rule intervals:
    input:
        "{experiment}/uncertainty.csv",
    output:
        "{experiment}/intervals.tex",
    run:
        import pandas as pd

        rows = pd.read_csv(input[0]).query("baseline.isna()")  # The other rows are gains.
        table = rows.set_index("model")[["map", "low", "high", "roc_auc"]].rename_axis(None)
        table.columns = ["mAP", "from", "to", "ROC AUC"]
        table.to_latex(output[0], float_format="%.1f", escape=True)
