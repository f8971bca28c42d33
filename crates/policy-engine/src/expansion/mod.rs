//! ExpansionTemplates, and the mutators that apply to what they generate.
