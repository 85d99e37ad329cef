"""A methods paragraph, ready to paste into a paper."""

from bayes_rt.design.design import Design
from bayes_rt.families.parameter import Derived
from bayes_rt.hierarchy.structure import Hierarchy
from bayes_rt.report.source import ReportSource
from bayes_rt.specification import description


def _describe_data(fit: ReportSource) -> list[str]:
    family = fit.specification.family
    trials = fit.posterior.trials
    citation = f" ({family.citation})" if family.citation else ""
    subjects = f"{len(trials.subjects)} subjects" if len(trials.subjects) > 1 else "1 subject"
    exclusions = ", ".join(
        f"{count:,} {'trials' if count > 1 else 'trial'} {reason}"
        for reason, count in trials.excluded.items()
    )
    return [
        f"We fitted the {family.name} model{citation} to {len(trials):,} trials from {subjects}.",
        f"We excluded {exclusions}." if exclusions else "No trials were excluded.",
    ]


def _describe_parameters(design: Design) -> str:
    phrases = []
    for name, parameter in design.parameter_by_name.items():
        if parameter.default is None:
            continue
        entry = description.format_entry(name, parameter.default).replace("`", "")
        if isinstance(parameter.default, Derived):
            entry = f"computed {entry}"
        elif isinstance(parameter.default, str):
            entry = f"{entry} ({parameter.link.name} link)"
        phrases.append(f"{name} {entry}")
    return f"The parameters were: {'; '.join(phrases)}."


def _describe_priors(hierarchy: Hierarchy) -> list[str]:
    table = description.build_prior_table(hierarchy)
    table["coefficient"] = [member.term_label for member in hierarchy.group_coefficients]
    priors = "; ".join(
        f"{term}, {mean_prior} and {sd_prior}" if sd_prior else f"{term}, {mean_prior}"
        for term, mean_prior, sd_prior, _ in table.drop_duplicates().itertuples(index=False)
    )
    sentences = []
    if hierarchy.has_group:
        sentences.append("Subjects' coefficients were normally distributed around the group means.")
    return [
        *sentences,
        *description.format_dependence_lines(hierarchy),
        "Factors had orthonormal sum-to-zero contrasts, and numeric predictors were standardised.",
        "On the link scales, the priors of each coefficient's mean and of its SD over subjects "
        f"were: {priors}.",
    ]


def _describe_sampling(fit: ReportSource) -> list[str]:
    metadata = fit.posterior.draws.metadata
    verdict = fit.verdict
    chain_count, draw_count = fit.posterior.draws.coefficients.shape[:2]
    sentences = [
        f"We sampled with {metadata.sampler}, keeping {draw_count:,} draws from each of "
        f"{chain_count} chains (seed {metadata.seed}).",
        f"The largest R-hat was {verdict.r_hat:.3f}, the smallest effective sample size "
        f"{verdict.ess:,.0f} (Vehtari et al., 2021), and {verdict.divergent_fraction:.2%} of the "
        "draws diverged.",
    ]
    if not verdict.converged:
        sentences.append("The fit did not meet the convergence criteria.")
    return [*sentences, *metadata.notes]


def format_methods_paragraph(fit: ReportSource, has_loo: bool) -> str:
    """Describe the data, the model, the priors, the sampling and the software."""
    hierarchy = fit.posterior.hierarchy
    sentences = [*_describe_data(fit), _describe_parameters(hierarchy.design)]
    if shared := fit.specification.shared:
        sentences.append(f"Other tasks were fitted jointly, sharing {', '.join(shared)}.")
    sentences += _describe_priors(hierarchy)
    sentences += _describe_sampling(fit)
    if has_loo:
        sentences.append(
            "Predictive accuracy was estimated by Pareto-smoothed leave-one-out cross-validation "
            "(Vehtari, Gelman & Gabry, 2017)."
        )
    versions = fit.posterior.draws.metadata.versions or {}
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    return " ".join([*sentences, f"Software: {software}."])
