//! Where every violation goes, uncapped: PolicyReports and export.
