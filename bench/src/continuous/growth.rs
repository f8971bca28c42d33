//! How the first pass compares with one over a tenth of the objects.

use anyhow::{Result, ensure};
use xtask::audit::{library, text};
use xtask::table;

use super::GROWTH;
use crate::audit::scorecard::Scorecard;
use crate::audit::stage::{FirstPass, Stage};

const MOST_GROWTH: f64 = 12.0;

pub async fn against_large(
    stage: &Stage<'_>,
    large: &FirstPass,
    scorecard: &mut Scorecard,
) -> Result<()> {
    let (small, _) = stage.first_pass_and_floor().await?;
    table::heading(&format!("\nGrowth: {GROWTH} times the pods"));
    let row = |name: &str, small: f64, large: f64, decimals: usize| {
        let ratio = if small > 0.0 {
            format!("{:.1}x", large / small)
        } else {
            String::new()
        };
        [
            name.to_owned(),
            format!("{small:.decimals$}"),
            format!("{large:.decimals$}"),
            ratio,
        ]
    };
    let mut rows = vec![
        row("objects", small.objects as f64, large.objects as f64, 0),
        row(
            "wall, s",
            small.cost.wall.as_secs_f64(),
            large.cost.wall.as_secs_f64(),
            2,
        ),
        row(
            "CPU, s",
            small.cost.cpu.as_secs_f64(),
            large.cost.cpu.as_secs_f64(),
            2,
        ),
    ];
    let mut joins_found = 0;
    for (template, constraint) in stage
        .workload
        .templates
        .iter()
        .zip(&stage.workload.constraints)
    {
        let source = library::rego_source(template);
        if source.is_some_and(|source| text(&source["rego"]).contains("data.inventory")) {
            let kind = text(&constraint["kind"]);
            let [small, large] =
                [&small, large].map(|pass| pass.totals.get(kind).copied().unwrap_or(0));
            rows.push(row(
                &format!("violations of {kind}"),
                small as f64,
                large as f64,
                0,
            ));
            joins_found += large;
        }
    }
    table::print(["", "SMALL", "LARGE", "RATIO"], &rows);

    // The cluster's own objects do not grow, so there are not quite ten times as many in all.
    let shortfall = (GROWTH as u64 * small.objects) as f64 / large.objects as f64;
    let ratio = large.cost.wall.div_duration_f64(small.cost.wall) * shortfall.max(1.0);
    scorecard.add(
        format!(
            "Time for {GROWTH} times the objects of {}",
            stage.cluster.shape
        ),
        format!("{ratio:.1}x"),
        &format!("at most {MOST_GROWTH}x"),
        ratio <= MOST_GROWTH,
    );
    ensure!(
        joins_found > 0,
        "no policy that reads data.inventory found anything"
    );
    Ok(())
}
