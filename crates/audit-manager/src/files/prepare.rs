//! Makes the objects of the files ready for an audit.

use audit_core::Role;
use flotilla_policy::KnownKind;

use super::{input::Input, kustomizations, placement::Placement};
use crate::policies::PolicySources;

/// Puts each object into its namespace, and notes the gaps that kustomizations leave.
///
/// `trusted` is what `--policies` names, if that is given. Its Namespaces move to `input`, where
/// they supply labels and are not audited. `namespace` is that of `-n`, and `served` has the kinds
/// of the cluster that the files are judged against.
pub fn prepare(
    input: &mut Input,
    trusted: Option<&mut Input>,
    namespace: Option<&str>,
    sources: &PolicySources,
    served: &[KnownKind],
) -> Placement {
    let given = trusted.as_ref().map(|trusted| &*trusted.objects);
    let placement = Placement::new(&mut input.objects, given, namespace, sources, served);
    input.gaps.extend(kustomizations::gaps(&input.objects));
    if let Some(Input { objects, .. }) = trusted {
        for mut object in objects.extract_if(.., |it| it.name.gvk.is_namespace()) {
            placement.place(&mut object);
            object.raw.role = Role::Context;
            input.objects.push(object);
        }
    }
    placement
}
