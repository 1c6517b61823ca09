# Two rules of one's own. Paths start from the data set's results folder.


# Each model's three best test images of each class, from an experiment's scores.
rule top_images:
    input:
        "{experiment}/scores.csv",
    output:
        "{experiment}/top_images.csv",
    run:
        import pandas as pd

        scores = pd.read_csv(
            input[0], dtype={"class": str, "image": str}, keep_default_na=False
        )
        ranked = scores.sort_values("score", ascending=False)
        ranked.groupby(["model", "class"]).head(3).to_csv(output[0], index=False)


# One row of features for each test image, from the stored bags. `recorded` makes the rule run
# again whenever the experiment's results change.
rule test_features:
    input:
        bags=outputs_of(rules.gather, part="test"),
        table=table_of("test"),
        recorded=recorded("test_features"),
    output:
        "{experiment}/test_features.npz",
    run:
        import numpy as np
        from regionsvm.data.dataset import Dataset
        from regionsvm.records import Records

        bags, test = Records.read(input.bags).bags(), Dataset.load(input.table)
        np.savez(output[0], features=bags.whole, labels=test.labels, images=test.images)
