//! Generates the gRPC code without a system `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A link into proto/, which `cargo package` follows.
    println!("cargo::rerun-if-changed=cosi.proto");
    #[cfg(feature = "grpc")]
    tonic_prost_build::configure()
        .btree_map(".")
        .build_transport(false)
        .skip_debug([".cosi.v1alpha1.CredentialDetails"])
        .compile_fds(protox::compile(["cosi.proto"], ["."])?)?;
    Ok(())
}
