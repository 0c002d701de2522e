(a: f32[m,k], b: f32[k,n], out c: f32[m,n], m: i32, k: i32, n: i32)
