# What to ask for. `ablations` and the rules of studies.smk are targets too.


rule table1:
    input:
        expand(rules.tables.output.csv, folder=RUN.top.run),
    localrule: True


rule figure1:
    input:
        expand(rules.draw_figure1.output.png, experiment=RUN.top.run),
    localrule: True


# Download or check the data, make its splits and show its class counts.
rule data:
    input:
        at_once(lambda: RUN.dataset),
    localrule: True


# Remove the intermediates that neither `run` nor a result in the folder depends on.
rule clean:
    input:
        at_once(remove_unused),
    localrule: True
